import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import * as files from '../../src/config/load.js';
import { publishedConfig, readPublishedConfig } from '../../src/config/published.js';
import { DEFAULT_URL, schedulerConfig } from '../../src/config/scheduler-config.js';
import { formatDuration, parseDuration } from '../../src/api/duration.js';
import { PLUGINS } from '../../src/plugins/registry.js';

const loadConfig = (file) => files.loadConfig(file, PLUGINS);
const parseConfig = (text, source) => files.parseConfig(text, source, PLUGINS);
const defaults = loadConfig(undefined);
const folder = mkdtempSync(join(tmpdir(), 'berth-config-'));
afterAll(() => rmSync(folder, { recursive: true }));

const keysOf = (value, prefix = '') =>
  typeof value === 'object' && !Array.isArray(value)
    ? Object.entries(value).flatMap(([key, child]) => keysOf(child, `${prefix}.${key}`))
    : [prefix];

test('config/berth.yaml lists every key with its default', () => {
  expect(loadConfig('config/berth.yaml')).toEqual(defaults);
  expect(keysOf(parse(readFileSync('config/berth.yaml', 'utf8'))).sort()).toEqual(keysOf(defaults).sort());
});

test('config/kube-scheduler.yaml is what scheduler-config prints by default', () => {
  expect(parse(readFileSync('config/kube-scheduler.yaml', 'utf8'))).toEqual(
    schedulerConfig(defaults, { url: DEFAULT_URL }),
  );
});

test.each(['', '# nothing\n', 'gpu:\npair:\n  # later\n', '{}', '---\n...\n'])('%j gives the defaults', (text) => {
  expect(parseConfig(text, 'f')).toEqual(defaults);
});

test.each([
  ['a BOM and CRLF', Buffer.from('\ufeffpair:\r\n  startTimeout: 1m30s\r\n')],
  ['UTF-16', Buffer.from('\ufeffpair:\r\n  startTimeout: 1m30s\r\n', 'utf16le')],
  ['JSON with tabs', Buffer.from('{\n\t"pair": {"startTimeout": "90s"}\n}')],
])('a file with %s loads', (_name, bytes) => {
  writeFileSync(join(folder, 'berth.yaml'), bytes);
  expect(loadConfig(join(folder, 'berth.yaml')).pair.startTimeout).toBe(90_000);
});

test.each([
  ['gpu: {slots: 2}', 'f: gpu.slots: unknown key; expected one of: resources, deviceClasses'],
  ['gpu: {order: lifo}', 'f: gpu.order: expected fifo or fair'],
  ['gpu: {reserveAfter: 600}', 'f: gpu.reserveAfter: expected a duration from 1s to 168h, or off'],
  ...['7', '1w', '0d', '401d', 'true'].map((value) => [
    `gpu: {usageHalfLife: ${value}}`,
    'f: gpu.usageHalfLife: expected a duration from 1s to 400d, such as 12h or 7d, or off',
  ]),
  ['gpu: {defaultSlots: -1}', 'f: gpu.defaultSlots: expected a whole number or auto, found -1'],
  ['pair: {startTimeout: 20}', 'f: pair.startTimeout: expected a duration such as 10s or 1m30s, found 20'],
  ['evictor: {grace: 1d}', 'f: evictor.grace: expected a duration'],
  ['evictor: {dryRun: "no"}', 'f: evictor.dryRun: expected true or false'],
  ['scoring: tight', 'f: scoring: expected spread or pack'],
  ['gpu: {resources: [gpu]}', 'f: gpu.resources.0: expected a resource name with a domain'],
  ['[a]', 'f: top level: expected a map'],
  ['scoring: pack\nscoring: spread', 'f: not valid YAML or JSON: Map keys must be unique at line 2'],
  ['scoring: pack\n---\nlogLevel: debug', 'expected one document'],
])('%j is refused with the file, the key and what was expected', (text, message) => {
  expect(() => parseConfig(text, 'f')).toThrow(message);
});

test('an https address is refused without a CA, since kube-scheduler would then verify nothing', () => {
  expect(() => schedulerConfig(defaults, { url: 'https://berth.example.com' })).toThrow('tls.scheduler.caFile');
});

test.each([
  ['14d', 14 * 86_400_000],
  ['336h', 14 * 86_400_000],
  ['off', Infinity],
  ['false', Infinity],
])('a half-life of %s is read, and published as it was meant', (text, ms) => {
  const config = parseConfig(`gpu: {usageHalfLife: ${text}}`, 'f');
  expect(config.gpu.usageHalfLife).toBe(ms);
  expect(readPublishedConfig(publishedConfig(config, PLUGINS), PLUGINS)).toEqual(config);
});

test('the published config gives the same settings back', () => {
  const config = parseConfig('{gpu: {defaultSlots: auto}, pair: {startTimeout: 1h1m1.5s}, evictor: {grace: 0s}}', 'f');
  expect(readPublishedConfig(publishedConfig(config, PLUGINS), PLUGINS)).toEqual(config);
});

test.each([
  ['1m30s', 90_000],
  ['2h', 7_200_000],
  ['250ms', 250],
  ['1.5s', 1500],
  ['0s', 0],
])('the duration %s', (text, ms) => {
  expect([parseDuration(text), formatDuration(ms)]).toEqual([ms, text]);
});

test('a very long number is no duration, with or without a unit', () => {
  expect(['', 's'].map((unit) => parseDuration('1'.repeat(250_000) + unit))).toEqual([undefined, undefined]);
});

test.each(['', '10', 's', '1m 30s', '-1s', '1d'])('%j is not a duration', (text) => {
  expect(parseDuration(text)).toBeUndefined();
});
