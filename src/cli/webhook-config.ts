import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { messageOf, UserError } from '../api/errors.js';
import { decode, loadConfig } from '../config/load.js';
import { webhookConfig } from '../config/webhook-config.js';
import { guardConfig } from '../config/webhook-guard.js';
import { PLUGINS } from '../plugins/registry.js';
import { printDocument } from './scheduler-config.js';

export interface WebhookConfigOptions {
  readonly config?: string;
  readonly url: string;
  readonly caFile?: string;
  readonly output: 'yaml' | 'json';
}

export function printWebhookConfig({ config: file, url, caFile, output }: WebhookConfigOptions): void {
  const config = loadConfig(file, PLUGINS);
  const ca = caFile === undefined ? undefined : certificatesIn(caFile);
  const items = [webhookConfig(config, { url, ca }), ...guardConfig(config, PLUGINS)];
  printDocument({ apiVersion: 'v1', kind: 'List', items }, output);
}

/** Only the certificates, so that a key in the same file is never published. */
function certificatesIn(file: string): string {
  try {
    const blocks = decode(readFileSync(file)).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
    if (!blocks) throw new Error('it holds no certificate in PEM form');
    return blocks.map((block) => new X509Certificate(block).toString()).join('');
  } catch (error) {
    throw new UserError(`--ca-file: cannot use ${file}: ${messageOf(error)}`);
  }
}
