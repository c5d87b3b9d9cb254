// A kubeconfig's `exec` credential plugin. The client library's runner gives it no KUBERNETES_EXEC_INFO and no terminal.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { basename, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { z } from 'zod';
import { messageOf, UserError } from '../api/errors.js';
import { API } from '../api/timing.js';

export const execSchema = z.object({
  apiVersion: z.string(),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string().nullish() })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: z.enum(['Never', 'IfAvailable', 'Always', '']).nullish(),
});

const replySchema = z.object({
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
    })
    .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData)),
});

export interface ExecCredential {
  readonly token: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
  /** In milliseconds since the epoch. */
  readonly expires: number;
}

export class ExecPlugin {
  private last: ExecCredential | undefined;

  /** `folder` holds the kubeconfig. `cluster` describes the cluster to a plugin that asks for it. */
  constructor(
    private readonly config: z.output<typeof execSchema>,
    private readonly folder: string,
    private readonly cluster: () => object,
  ) {}

  /** Runs the plugin only when its last answer has expired or was forgotten, so that a person is asked once. */
  async credential(): Promise<ExecCredential> {
    if (!this.last || Date.now() >= this.last.expires) this.last = this.read(await this.run());
    return this.last;
  }

  forget(): void {
    this.last = undefined;
  }

  private async run(): Promise<string> {
    const { apiVersion, command, args, env, installHint, interactiveMode, provideClusterInfo } = this.config;
    const interactive = interactiveMode !== 'Never' && isatty(0);
    if (interactiveMode === 'Always' && !interactive) throw this.fault('needs a terminal on standard input');
    const spec = { interactive, cluster: provideClusterInfo ? this.cluster() : undefined };
    // A bare name is looked up on PATH.
    const child = spawn(basename(command) === command ? command : resolve(this.folder, command), args ?? [], {
      env: {
        ...process.env,
        ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value ?? ''])),
        KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
      },
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
      signal: AbortSignal.timeout(API.loginMs),
      killSignal: 'SIGKILL',
    });
    const [printed] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      if (code === 'ABORT_ERR') throw this.fault(`did not end within ${API.loginMs / 1000}s`);
      throw this.fault(
        code === 'ENOENT' ? `was not found. ${installHint ?? ''}`.trim() : `cannot run: ${messageOf(error)}`,
      );
    });
    if (child.exitCode !== 0)
      throw this.fault(`failed with ${child.signalCode ?? `exit code ${String(child.exitCode)}`}`);
    return printed;
  }

  private read(printed: string): ExecCredential {
    try {
      const { token, clientCertificateData, clientKeyData, expirationTimestamp } = replySchema.parse(
        JSON.parse(printed),
      ).status;
      return {
        token: token || undefined,
        cert: clientCertificateData || undefined,
        key: clientKeyData || undefined,
        expires: expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity,
      };
    } catch {
      // The parser's own message would quote the output, which may hold a secret.
      throw this.fault('printed no ExecCredential with a token, or with a certificate and its key');
    }
  }

  private fault(what: string): UserError {
    return new UserError(`the credential plugin ${this.config.command} ${what}`);
  }
}
