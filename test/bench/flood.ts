// flood.ts URL CA_FILE calls a webhook on 200 connections, as fast as it answers, for two minutes at most.
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { setPriority } from 'node:os';
import { review } from '../support/admission.js';
import { pod } from '../support/manifests.js';

// A real sender would be on another machine, so this one gets only the CPU time that the others leave.
setPriority(19);
const [url, caFile] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true, ca: readFileSync(caFile) });
const end = performance.now() + 120_000;
await Promise.all(
  Array.from({ length: 200 }, async () => {
    while (performance.now() < end) await review(url, pod('flood', { gpus: 1 }), { agent });
  }),
);
