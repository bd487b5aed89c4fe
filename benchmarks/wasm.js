// TensorFlow.js's WASM backend as a worker: the functions of runtimes.py, over the protocol of workers.py.
//
//   node wasm.js NODE_MODULES
const fs = require('fs');
const path = require('path');
const readline = require('readline');

console.log = console.error; // stdout carries the replies
const library = (name) => require(path.join(process.argv[2], '@tensorflow', name));
const tf = library('tfjs-core');
const converter = library('tfjs-converter');
const wasm = library('tfjs-backend-wasm');

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
const held = {};

function toTensor({ dtype, shape, base64 }) {
  const bytes = (text) => new Uint8Array(Buffer.from(text, 'base64'));
  const values = dtype === 'string' ? base64.map(bytes) : new ARRAYS[dtype](bytes(base64).buffer);
  return tf.engine().makeTensor(values, shape, dtype);
}

function fromResult({ dtype, shape, values }) {
  const text = (data) => Buffer.from(data).toString('base64');
  return { dtype, shape, base64: dtype === 'string' ? values.map(text) : text(values.slice().buffer) };
}

async function run() {
  const { model, inputs, outputs, isAsync } = held;
  const tensors = [isAsync ? await model.executeAsync(inputs, outputs) : model.execute(inputs, outputs)].flat();
  const results = tensors.map((t) => ({ dtype: t.dtype, shape: t.shape, values: t.dataSync() }));
  tf.dispose(tensors);
  return results;
}

const functions = {
  async load({ path: file, outputs, threads }) {
    if (!held.isReady) {
      wasm.setThreadsCount(threads);
      held.isReady = await tf.setBackend('wasm');
    }
    if (!held.isReady || !(await tf.env().getAsync('WASM_HAS_SIMD_SUPPORT'))) throw new Error('no WASM with SIMD');
    held.model?.dispose();
    held.model = undefined;
    const shard = (name) => new Uint8Array(fs.readFileSync(path.join(path.dirname(file), name))).buffer;
    const weights = async (groups) => [groups.flatMap((g) => g.weights), groups.flatMap((g) => g.paths).map(shard)];
    const json = JSON.parse(fs.readFileSync(file, 'utf8'));
    held.model = await converter.loadGraphModel({ load: () => tf.io.getModelArtifactsForJSON(json, weights) });
    held.outputs = outputs;
    return wasm.getThreadsCount();
  },

  async feed({ inputs }) {
    tf.dispose(held.inputs);
    held.inputs = Object.fromEntries(Object.entries(inputs).map(([name, value]) => [name, toTensor(value)]));
    held.isAsync = false; // `execute` is the faster, where the graph allows it
    const results = await run().catch(() => {
      held.isAsync = true;
      return run();
    });
    return results.map(fromResult);
  },

  async burst({ seconds }) {
    const times = [];
    const deadline = performance.now() + seconds * 1e3;
    do {
      const start = performance.now();
      await run();
      times.push((performance.now() - start) / 1e3);
    } while (performance.now() < deadline);
    return times;
  },
};

async function serve() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    const reply = await functions[request.function](request.arguments).then(
      (result) => ({ result }),
      (error) => ({ error: String(error).replace(/\s+/g, ' ').slice(0, 300) }),
    );
    process.stdout.write(JSON.stringify(reply) + '\n');
  }
}

serve();
