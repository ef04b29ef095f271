"""Ed25519 signatures of certificates."""

from collections.abc import Callable
from pathlib import Path

from vyre_spec import VyreError
from vyre_spec.certificate import Certificate, Seal
from vyre_spec.documents import read_file
from vyre_support.extras import require_extra

with require_extra("cryptography", "signatures need the cryptography package"):
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import (
        Ed25519PrivateKey,
        Ed25519PublicKey,
    )

_KEY_LOAD_ERRORS = (ValueError, TypeError, UnsupportedAlgorithm)


def load_signer(path: Path) -> Callable[[Certificate], Certificate]:
    """Load the PEM private key at `path`, and return a function that signs certificates with it."""
    try:
        key = serialization.load_pem_private_key(read_file(path), None)
    except _KEY_LOAD_ERRORS:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        cause = f"{str(path)!r} is not an Ed25519 private key in PEM without a password"
        raise VyreError(cause, "generate one with: openssl genpkey -algorithm ed25519 -out key.pem")
    private_key = key

    def sign_certificate(certificate: Certificate) -> Certificate:
        seal = Seal(
            public_key=private_key.public_key().public_bytes_raw().hex(),
            signature=private_key.sign(bytes.fromhex(certificate.digest)).hex(),
        )
        return certificate.model_copy(update={"seal": seal})

    return sign_certificate


def load_public_key(path: Path) -> str:
    """Load the PEM public key at `path`, and return it in hex, as a certificate stores it."""
    try:
        key = serialization.load_pem_public_key(read_file(path))
    except _KEY_LOAD_ERRORS:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        cause = f"{str(path)!r} is not an Ed25519 public key in PEM"
        raise VyreError(cause, "export it with: openssl pkey -in key.pem -pubout -out key.pub")
    return key.public_bytes_raw().hex()


def verify_signature(seal: Seal, digest: str) -> bool:
    """Return whether `seal` holds a valid signature of the hex string `digest`."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(seal.public_key))
        key.verify(bytes.fromhex(seal.signature), bytes.fromhex(digest))
    except (InvalidSignature, ValueError):
        return False
    return True
