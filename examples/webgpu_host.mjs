// Runs the output of `vyre lower` on any WebGPU device, as in a browser.
//
//   const results = await run(device, wgsl, manifest, [16, 1, 1], {
//     a: { shape: [1000], data: new Uint32Array(1000) },
//     out: { shape: [1000] },               // with no data, it starts as zeros
//   });                                     // results.out is an ArrayBuffer

export async function run(device, wgsl, manifest, workgroups, buffers) {
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const padSize = (size) => Math.max(Math.ceil(size / 16), 1) * 16;
  const createBuffer = (size, data) => {
    const usage = STORAGE | UNIFORM | COPY_SRC | COPY_DST;
    const buffer = device.createBuffer({ size: padSize(size), usage, mappedAtCreation: true });
    if (data) {
      const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
      new Uint8Array(buffer.getMappedRange()).set(bytes);
    }
    buffer.unmap();
    return { buffer, size };
  };
  const readBuffer = async ({ buffer, size }) => {
    const staging = device.createBuffer({ size: padSize(size), usage: MAP_READ | COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, 0, staging, 0, padSize(size));
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    return staging.getMappedRange().slice(0, size);
  };

  const arrays = manifest.buffers.map((entry) => {
    const { shape, data } = buffers[entry.name];
    return { ...entry, ...createBuffer(shape.reduce((a, b) => a * b, entry.lane_bytes), data) };
  });
  const parameters = { ...manifest.parameters, ...createBuffer(4 * manifest.parameters.words.length) };
  const status = manifest.status && { ...manifest.status, ...createBuffer(4 * manifest.status.words) };
  const bound = [...arrays, parameters, status].filter((entry) => entry && entry.binding !== null);

  const visibility = GPUShaderStage.COMPUTE;
  const layout = device.createBindGroupLayout({
    entries: bound.map(({ binding, type }) => ({ binding, visibility, buffer: { type } })),
  });
  const entries = bound.map(({ binding, buffer }) => ({ binding, resource: { buffer } }));
  const bindGroup = device.createBindGroup({ layout, entries });
  const module = device.createShaderModule({ code: wgsl });
  const { messages } = await module.getCompilationInfo();
  const compileError = messages.find((message) => message.type === "error");
  if (compileError) throw new Error(`WGSL line ${compileError.lineNum}: ${compileError.message}`);
  const pipeline = await device.createComputePipelineAsync({
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module, entryPoint: manifest.entry_point },
  });

  const maxWorkgroups = device.limits.maxComputeWorkgroupsPerDimension;
  const launched = [Math.ceil(workgroups[0] / manifest.workgroups_per_launched), ...workgroups.slice(1)];
  const starts = launched.map((n) => Array.from({ length: Math.ceil(n / maxWorkgroups) }, (_, k) => k * maxWorkgroups));
  for (const x of starts[0]) for (const y of starts[1]) for (const z of starts[2]) {
    const first = [x, y, z];
    const words = manifest.parameters.words.map((word) => {
      if (word === 0) return 0;
      if ("buffer" in word) return buffers[word.buffer].shape[word.axis];
      return "workgroups" in word ? workgroups[word.workgroups] : first[word.first_workgroup];
    });
    device.queue.writeBuffer(parameters.buffer, 0, new Uint32Array(words));
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(...launched.map((n, axis) => Math.min(n - first[axis], maxWorkgroups)));
    pass.end();
    device.queue.submit([encoder.finish()]);
  }

  if (status) {
    const words = new Uint32Array(await readBuffer(status));
    for (const [k, trap] of status.traps.entries()) {
      const value = ~words[2 * k + 2] >>> 0;
      if (words[2 * k + 1]) throw Object.assign(new Error(trap.message), { value, at: trap.at });
    }
  }
  const results = arrays.filter((entry) => entry.access === "read_write");
  return Object.fromEntries(await Promise.all(results.map(async (r) => [r.name, await readBuffer(r)])));
}
