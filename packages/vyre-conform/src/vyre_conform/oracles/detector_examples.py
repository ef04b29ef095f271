"""Texts with known results, which both a detector and its model must reproduce."""

from typing import NamedTuple


class Examples(NamedTuple):
    positive: tuple[bytes, ...]
    """Each is exactly one match."""
    negative: tuple[bytes, ...]
    """Near misses, which contain no match."""


EXAMPLES = {
    "base64_run": Examples(
        (b"QSBydW4gb2YgYmFzZTY0LCB3aXRoIHBhZGRpbmc=", b"a+/9" * 8, b"Q" * 34 + b"=="),
        (b"Q" * 31 + b"=", b"Q" * 20 + b"-" + b"Q" * 20),
    ),
    "hex_run": Examples(
        (b"0123456789abcdef0123456789ABCDEF", b"f" * 33),
        (b"f" * 31, b"f" * 20 + b"g" + b"f" * 20),
    ),
    "email": Examples(
        (b"first.last+tag@mail.example.org", b"a@b.io", b"x_%-1@my-host.example"),
        (b"user@localhost", b"@example.org", b"a@example.c", b"a@example..org", b"a@b.c0m"),
    ),
    "url": Examples(
        (b"https://example.org/a?b=c", b"FTP://example.org/", b"wss://example.org:8/#x"),
        (b"http:/example.org", b"file:///a", b"xhttp://example.org", b"https://...", b"http:// a"),
    ),
    "uuid": Examples(
        (b"123e4567-e89b-12d3-a456-426614174000", b"FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF"),
        (
            b"123e4567e89b12d3a456426614174000",
            b"123e4567-e89b-12d3-a456-4266141740001",
            b"123e4567-e89b-12g3-a456-426614174000",
        ),
    ),
    "ipv4": Examples(
        (b"192.0.2.255", b"0.0.0.0", b"255.249.199.10"),
        (b"192.0.2", b"192.0.2.256", b"192.0.02.1", b"v192.0.2.1"),
    ),
    "ipv6": Examples(
        (b"2001:db8::ff00:42", b"::1", b"fe80::", b"1:2:3:4:5:6:7:8", b"::ffff:192.0.2.1"),
        (b"::", b"12:30:45", b"1:2:3:4:5:6:7", b"std::vector", b"12345::1", b"00:1a:2b:3c:4d:5e"),
    ),
    "jwt": Examples(
        (b"eyJhbGciOiJub25lIn0.e30.c2ln", b"eyJhbGciOiJub25lIn0.e30."),
        (b"eyJhbGciOiJub25lIn0.e30", b"eyJhbGciO.e30.c2ln", b"eyKhbGciOiJub25lIn0.e30.c2ln"),
    ),
    "pem_block": Examples(
        (
            b"-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----",
            rb"-----BEGIN X509 CRL-----\nAA==\n-----END X509 CRL-----",
        ),
        (b"-----BEGIN KEY-----\nAAAA\n", b"-----BEGIN KEY-----\n<key>\n-----END KEY-----"),
    ),
    "sql_injection": Examples(
        (b"UNION ALL SELECT", b"union/**/select", b"' OR 1=1", b"; DROP TABLE", b"pg_sleep(5"),
        (b"a union of selections", b"reunion select", b"'this' or 'that'", b"; drop tables"),
    ),
    "command_injection": Examples(
        (b"; whoami", b"&& curl", b"$(id", b"/bin/bash -i", b"cmd.exe /c", b"${IFS}"),
        (b"; category", b"whoami", b"/bin/sh script", b"cmd /copy", b"${HOME}"),
    ),
    "xss": Examples(
        (b"<script", b"%3CIFRAME", b"javascript:", b"onerror =", b"document.cookie"),
        (b"<scripture>", b"JavaScript code", b"buttonclick=", b"document.cookies"),
    ),
    "xxe": Examples(
        (b"<!ENTITY a SYSTEM", b"<!entity % a.b public", b"<xi:include"),
        (b'<!ENTITY a "text">', b"<!DOCTYPE a SYSTEM", b"<xi:includes"),
    ),
    "path_traversal": Examples(
        (b"../..%2f../", b"..\\..\\", b"%2E%2E/.%2e%5c", b"%252e%252e", b"%c0%ae"),
        (b"../docs", b"././", b"../a/../b", b"%252e"),
    ),
    "lfi": Examples(
        (b"php://filter", b"/etc/passwd", b"/proc/self/environ", b"WIN.INI", b"phar://"),
        (b"/etc/hosts", b"/etc/shadows", b"darwin.ini", b"php://memory"),
    ),
    "rfi": Examples(
        (b"?page=http://example.org/a.php", b"&f=ftp%3A%2F%2Fexample.org/a.txt", b"?f=data:text/"),
        (b"http://example.org/a.php", b"?page=http://example.org/a.html", b"?f=data:image/"),
    ),
    "ssrf": Examples(
        (b"gopher://", b"?url=http://localhost", b"&u=https://192.168.", b"?u=http://[::1]"),
        (b"http://localhost", b"?url=http://example.org", b"verdict://", b"?u=http://100.1"),
    ),
    "obfuscated_js": Examples(
        (b"eval(atob", b"_0x3fa2", b"String.fromCharCode(1,2,3,4,", rb"\x41" * 8, b"(![]+[])["),
        (b"eval(code)", b"_0x3fa", b"String.fromCharCode(65)", rb"\x41" * 7),
    ),
    "packed_binary": Examples(
        (b"UPX!", b".MPRESS1", b".adata\0", b".vmp0"),
        (b"upx!", b"UPX3", b".adata ", b".text"),
    ),
}
"""By op name. The first positive example seeds the generated inputs, which certificates hash."""
