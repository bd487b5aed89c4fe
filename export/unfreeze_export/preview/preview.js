// Runs the sample in TensorFlow.js, beside what Python got. Text from the model only ever becomes textContent.
'use strict';

const $ = (id) => document.getElementById(id);
const ARRAYS = { float32: Float32Array, complex64: Float32Array, int32: Int32Array, bool: Uint8Array };
const bytes = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
const valuesOf = ({ dtype, data }) => (dtype === 'string' ? data.map(bytes) : new ARRAYS[dtype](bytes(data).buffer));
const showShape = (shape) => `[${shape.join(', ')}]`;
const showTime = (ms) => `${ms.toFixed(1)} ms`;

function showValues(values) {
  const one = (v) => (v instanceof Uint8Array ? JSON.stringify(new TextDecoder().decode(v))
    : Number.isInteger(v) ? v : Number(v.toPrecision(4)));
  return Array.from(values.slice(0, 3), one).join(', ') + (values.length > 3 ? ', …' : '');
}

function addRow(table, cells) {
  const row = $(table).insertRow();
  for (const cell of cells) row.insertCell().textContent = cell;
  return row;
}

function setState(state, text) {
  document.body.dataset.state = state;
  $('status').textContent = text;
}

function loadScript(src) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`Cannot load TensorFlow.js from ${src}. Offline, pass --tfjs FILE.`));
    document.head.append(Object.assign(document.createElement('script'), { src, onload, onerror }));
  });
}

async function chooseBackend() {
  const wanted = new URLSearchParams(location.search).get('backend');
  if (wanted) await tf.setBackend(wanted);
  await tf.ready?.();
  const current = tf.getBackend();
  for (const name of new Set([current, 'webgl', 'cpu'])) $('backend').add(new Option(name));
  $('backend').onchange = () => { location.search = `backend=${$('backend').value}`; };
  return current;
}

function toTensor(spec) {
  const values = valuesOf(spec);
  if (spec.dtype !== 'complex64') return tf.tensor(values, spec.shape, spec.dtype);
  const part = (offset) => tf.tensor(values.filter((_, i) => i % 2 === offset), spec.shape);
  return tf.complex(part(0), part(1));
}

// The same measure as the exporter's.
function errorOf(spec, actual, smallestScale) {
  const expected = valuesOf(spec);
  if (String(spec.shape) !== String(actual.shape)) return Infinity;
  if (ARRAYS[spec.dtype] !== Float32Array) {
    return expected.reduce((n, v, i) => n + (String(v) !== String(actual.values[i])), 0) / (expected.length || 1);
  }
  let [gap, scale] = [0, smallestScale];
  expected.forEach((v, i) => {
    const other = actual.values[i];
    if (Number.isFinite(v) && Number.isFinite(other)) {
      gap = Math.max(gap, Math.abs(v - other));
      scale = Math.max(scale, Math.abs(v));
    } else if (!Object.is(v, other)) gap = Infinity;
  });
  return gap / scale;
}

async function timed(work) {
  const start = performance.now();
  return [await work(), performance.now() - start];
}

async function run(model, job) {
  const inputs = Object.fromEntries(job.inputs.map((spec) => [spec.name, toTensor(spec)]));
  const tensors = [await model[job.method](inputs, job.outputs.map((spec) => spec.name))].flat();
  const read = async (t) => ({ shape: t.shape, values: t.dtype === 'string' ? await t.bytes() : t.dataSync() });
  return Promise.all(tensors.map(read));
}

async function main() {
  const job = await (await fetch('job.json')).json();
  $('name').textContent = job.name;
  $('snippet').textContent = job.snippet;
  $('copy').onclick = () => navigator.clipboard.writeText(job.snippet).then(() => { $('copy').textContent = 'Copied'; });
  for (const spec of job.inputs) addRow('inputs', [spec.name, spec.dtype, showShape(spec.shape), showValues(valuesOf(spec))]);
  addRow('times', ['Python', ...job.times.map(showTime)]);

  await loadScript(job.library);
  const runtime = `TensorFlow.js ${tf.version.tfjs} (${await chooseBackend()})`;
  setState('running', `Running in ${runtime}…`);
  const [model, loading] = await timed(() => tf[job.loader](...job.files));
  const [, first] = await timed(() => run(model, job));
  const [results, second] = await timed(() => run(model, job));
  addRow('times', [runtime, ...[loading, first, second].map(showTime)]);

  const errors = job.outputs.map((spec, i) => {
    const error = errorOf(spec, results[i], job.smallestScale);
    const cells = [showValues(results[i].values), showValues(valuesOf(spec)), error.toExponential(1)];
    addRow('outputs', [spec.name, showShape(results[i].shape), ...cells]).classList.toggle('differs', error > job.tolerance);
    return error;
  });
  const worst = Math.max(...errors);
  const verdict = worst > job.tolerance ? ['differs', 'differs from'] : ['agrees', 'agrees with'];
  setState(verdict[0], `${runtime} ${verdict[1]} Python: the largest error is ${worst.toExponential(1)}.`);
}

main().catch((error) => setState('failed', error.message));
