// A backend for the u32 core of vyre, in JavaScript. To certify it:
//
//   vyre-conform run --backend "exec:node examples/u32_backend.mjs"
//
// Each program becomes a generator function that yields at barriers. Bools are 0 and 1, and no
// name from the program reaches the generated source.

import { createInterface } from "node:readline";

const popcount = (a) => (a ? 1 + popcount(a & (a - 1)) : 0);
const OPERATORS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: Math.imul,
  div: (a, b) => b && a / b,
  mod: (a, b) => b && a % b,
  mul_hi: (a, b) => Number((BigInt(a) * BigInt(b)) >> 32n),
  abs_diff: (a, b) => Math.abs(a - b),
  min: Math.min,
  max: Math.max,
  bit_and: (a, b) => a & b,
  bit_or: (a, b) => a | b,
  bit_xor: (a, b) => a ^ b,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  shl: (a, b) => a << b,
  shr: (a, b) => a >>> b,
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  gt: (a, b) => a > b,
  ge: (a, b) => a >= b,
  negate: (a) => -a,
  abs: (a) => a,
  sign: Math.sign,
  bit_not: (a) => ~a,
  logical_not: (a) => !a,
  popcount,
  clz: Math.clz32,
  ctz: (a) => popcount(~a & (a - 1)),
  reverse_bits: (a) => parseInt([...a.toString(2).padStart(32, "0")].reverse().join(""), 2),
  select: (cond, a, b) => (cond ? a : b),
};
const ATOMICS = {
  ...OPERATORS,
  xor: OPERATORS.bit_xor,
  load: (old) => old,
  exchange: (_, value) => value,
  compare_exchange: (_, value) => value,
};

// A typed array already reads as undefined out of bounds, and ignores writes there.
const MEMORY = {
  load: (array, index) => array[index] ?? 0,
  loadWord: (bytes, index) => [0, 1, 2, 3].reduce((w, k) => w | (bytes[4 * index + k] << (8 * k)), 0),
  store: (array, index, value) => (array[index] = value),
  storeWord: (bytes, index, value) => [0, 1, 2, 3].map((k) => (bytes[4 * index + k] = value >> (8 * k))),
  atomic(op, array, index, value, expected) {
    const old = array[index] ?? 0;
    array[index] = op === "compare_exchange" && old !== expected ? old : ATOMICS[op](old, value);
    return old;
  },
};

function compile(program) {
  const nameIndices = new Map();
  const mangleName = (prefix, text) => {
    if (!nameIndices.has(text)) nameIndices.set(text, nameIndices.size);
    return prefix + nameIndices.get(text);
  };
  const messages = [];
  const emitBuffer = (node) => `memory[${program.buffers.findIndex((b) => b.name === node.buffer)}]`;
  const emitCall = (callee, ...operands) => `(${callee}(${operands.filter(Boolean).map(emitExpression)}) >>> 0)`;
  const emitAccess = (method, node, ...rest) =>
    emitCall(`M.${method}${node.view ? "Word" : ""}`, emitBuffer(node), node.index, ...rest);

  function emitExpression(node) {
    if (typeof node === "string") return node;
    switch (node.kind) {
      case "lit": return `${Number(node.value)}`;
      case "var": return mangleName("v", node.name);
      case "buf_len": case "dim": return `${emitBuffer(node)}.length`;
      case "load": return emitAccess("load", node);
      case "binary": return emitCall(`O.${node.op}`, node.left, node.right);
      case "unary": return emitCall(`O.${node.op}`, node.operand);
      case "select": return emitCall("O.select", node.cond, node.true_val, node.false_val);
      case "cast": case "bitcast": return node.target === "bool" ? emitCall("O.sign", node.value) : emitExpression(node.value);
      case "atomic": return emitCall("M.atomic", `"${node.op}"`, emitBuffer(node), node.index, node.value, node.expected);
      case "call": return emitCall(mangleName("f", node.op_id), ...node.args);
      default: return `ids.${node.kind}[${node.axis}]`;
    }
  }

  function emitStatement(node) {
    switch (node.kind) {
      case "let": return `let ${mangleName("v", node.name)} = ${emitExpression(node.value)};`;
      case "assign": return `${mangleName("v", node.name)} = ${emitExpression(node.value)};`;
      case "store": return `${emitAccess("store", node, node.value)};`;
      case "if": return `if (${emitExpression(node.cond)}) ${emitBlock(node.then)} else ${emitBlock(node.otherwise)}`;
      case "loop": {
        const k = mangleName("v", node.var);
        return `for (let ${k} = ${emitExpression(node.start)}, stop = ${emitExpression(node.stop)}; ${k} < stop; ${k}++) ${emitBlock(node.body)}`;
      }
      case "block": return emitBlock(node.body);
      case "barrier": return "yield;";
      case "eval": return `${emitExpression(node.value)};`;
      case "trap": return `trap(${messages.push(node.message) - 1}, ${emitExpression(node.value)});`;
      default: return `${node.kind};`;
    }
  }

  const emitSequence = (body = []) => body.map(emitStatement).join("\n");
  const emitBlock = (body) => `{ ${emitSequence(body)} }`;
  const functions = (program.functions ?? []).map(
    (f) => `function ${mangleName("f", f.name)}(${f.params.map((p) => mangleName("v", p.name))}) {
      ${emitSequence(f.body)} return ${emitExpression(f.result)}; }`,
  );
  const source = `${functions.join("\n")} return function* (memory, ids, trap) ${emitBlock(program.entry)}`;
  return { invocation: new Function("O", "M", source)(OPERATORS, MEMORY), messages };
}

function* iterCoordinates([width, height, depth]) {
  for (let z = 0; z < depth; z++) for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) yield [x, y, z];
}

function run({ program, workgroups, inputs, sizes }) {
  const { invocation, messages } = compile(program);
  const { buffers, workgroup_size: size } = program;
  const createBuffer = ({ name, element, count }) => {
    const initial = Object.hasOwn(inputs, name) ? inputs[name] : Number(count ?? sizes[name]);
    if (element !== "bytes") return new Uint32Array(initial);
    return typeof initial === "string" ? Buffer.from(initial, "hex") : Buffer.alloc(initial);
  };
  const resetBuffers = (access, memory) => buffers.map((b, k) => (b.access === access ? createBuffer(b) : memory[k]));
  const storage = buffers.map(createBuffer);
  let firstTrap = null;
  const trap = (site, value) => {
    if (!firstTrap || site < firstTrap.site || (site === firstTrap.site && value < firstTrap.value)) firstTrap = { site, value };
  };
  for (const workgroup_id of iterCoordinates(workgroups)) {
    const shared = resetBuffers("workgroup", storage);
    let running = [...iterCoordinates(size)].map((local_id) => {
      const invocation_id = local_id.map((local, axis) => workgroup_id[axis] * size[axis] + local);
      const ids = { invocation_id, workgroup_id, local_id, num_workgroups: workgroups };
      return invocation(resetBuffers("private", shared), ids, trap);
    });
    while (running.length) running = running.filter((thread) => !thread.next().done);
  }
  if (firstTrap) return { trap: { message: messages[firstTrap.site], value: firstTrap.value } };
  const serializeBuffer = (element, array) =>
    element === "bytes" ? array.toString("hex") : Array.from(array, element === "bool" ? Boolean : Number);
  const results = buffers.flatMap((b, k) => (b.access === "read_write" ? [[b.name, serializeBuffer(b.element, storage[k])]] : []));
  return { outputs: Object.fromEntries(results) };
}

const sendMessage = (message) => console.log(JSON.stringify(message));
sendMessage({ vyre: 1, name: "u32 in JavaScript", driver: `Node.js ${process.version}` });
for await (const line of createInterface({ input: process.stdin })) {
  try {
    sendMessage(run(JSON.parse(line)));
  } catch (error) {
    sendMessage({ error: String(error) });
  }
}
