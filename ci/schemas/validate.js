// Reads a JSON list of [schema name, document] pairs, and writes the list of ajv's verdicts.
import { readFile } from "node:fs/promises";
import { json } from "node:stream/consumers";

import { Ajv2020 } from "ajv/dist/2020.js";

// With allErrors, ajv evaluates every branch of a union in full.
const ajv = new Ajv2020({ strict: true, allErrors: true });
const verdicts = [];
for (const [name, document] of await json(process.stdin)) {
  if (!ajv.getSchema(name)) {
    const text = await readFile(new URL(`../../schemas/${name}.schema.json`, import.meta.url));
    ajv.addSchema(JSON.parse(text), name);
  }
  verdicts.push(ajv.validate(name, document));
}
console.log(JSON.stringify(verdicts));
