#!/usr/bin/env node
import { existsSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { Command, Option } from 'commander';
import { DEFAULT_URL } from '../config/scheduler-config.js';
import { UserError } from '../api/errors.js';
import type { AskOptions } from './asking.js';
import type { CheckOptions } from './check.js';
import { addCompletion } from './completion.js';
import type { DemoOptions } from './demo.js';
import type { SchedulerConfigOptions } from './scheduler-config.js';
import type { ServeOptions } from './serve.js';
import type { SimulateOptions } from './simulate.js';
import type { StatusOptions } from './status.js';
import type { UiOptions } from './ui.js';
import type { UsageOptions } from './usage.js';
import type { WebhookConfigOptions } from './webhook-config.js';

// Each command is imported when it runs: the Kubernetes client alone takes a second to load.

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

const name = basename(process.argv[1] ?? '').startsWith('kubectl-') ? 'kubectl berth' : 'berth';
const program = new Command(name).description('Placement rules for kube-scheduler.').version(version);

program
  .command('serve')
  .description('run the extender and its controllers')
  .option('--config <file>', "Berth's config file")
  .option(
    '--kubeconfig <file>',
    "the kubeconfig (default: KUBECONFIG, else ~/.kube/config, else the pod's service account)",
  )
  .option(
    '--listen <host:port>',
    'where kube-scheduler calls; any address but loopback needs mutual TLS',
    '127.0.0.1:8888',
  )
  .option('--metrics-listen <host:port>', 'where /metrics, /healthz and /readyz are served', ':9090')
  .option('--admission-listen <host:port>', 'where the admission webhook is served, over TLS (default: nowhere)')
  .option('--admission-secret <name>', "the Secret with the webhook's certificate, which Berth makes if it is empty")
  .option('--admission-registration <name>', 'the MutatingWebhookConfiguration that Berth gives that certificate')
  .action(async (options: ServeOptions) => {
    await (await import('./serve.js')).serve(options);
  });

program
  .command('scheduler-config')
  .description('print the KubeSchedulerConfiguration that registers Berth')
  .option('--config <file>', "Berth's config file")
  .option('--url <url>', 'where kube-scheduler reaches Berth', DEFAULT_URL)
  .option('--kubeconfig <file>', "kube-scheduler's kubeconfig, when it does not run in a pod")
  .addOption(new Option('-o, --output <format>', 'output format').choices(['yaml', 'json']).default('yaml'))
  .action(async (options: SchedulerConfigOptions) => {
    (await import('./scheduler-config.js')).printSchedulerConfig(options);
  });

program
  .command('webhook-config')
  .description("print the objects that register Berth's admission webhook")
  .option('--config <file>', "Berth's config file")
  .requiredOption('--url <url>', 'where the API server reaches Berth, such as https://berth-webhook.berth-system.svc')
  .option('--ca-file <file>', "the CA of the webhook's certificate (default: Berth fills it in)")
  .addOption(new Option('-o, --output <format>', 'output format').choices(['yaml', 'json']).default('yaml'))
  .action(async (options: WebhookConfigOptions) => {
    (await import('./webhook-config.js')).printWebhookConfig(options);
  });

program
  .command('demo')
  .description('run the examples on a real local control plane with simulated nodes')
  .option('--once', 'exit after the examples, non-zero if one did not do what it should')
  .option('--example <names...>', 'only these files of deploy/examples, without .yaml')
  .option('--kubernetes-version <version>', 'such as 1.32 (default: BERTH_KUBERNETES_VERSION, else 1.34)')
  .action(async (options: DemoOptions) => {
    if (!existsSync(new URL('../sandbox', import.meta.url)))
      throw new UserError('the demo is not in the container image; it is in the npm package berth-scheduler');
    await (await import('./demo.js')).runDemo(options);
  });

/** A command that reads the cluster with the caller's own credentials. */
function reader(usage: string, description: string): Command {
  return program
    .command(usage)
    .description(description)
    .option('--kubeconfig <file>', 'the kubeconfig (default: KUBECONFIG, else ~/.kube/config)')
    .option('--context <name>', "the kubeconfig's context to use")
    .option('--config <file>', "Berth's config file (default: the config of the running Berth)")
    .option('--berth-namespace <name>', "Berth's namespace, if you may list Leases only there");
}

reader('ui', 'serve a read-only web page that follows the cluster')
  .option('--listen <host:port>', 'a loopback address; port 0 is any free one', '127.0.0.1:0')
  .option('-n, --namespace <name>', "what to show if you may not read the whole cluster (default: the context's)")
  .action(async (options: UiOptions) => {
    await (await import('./ui.js')).ui(options);
  });

/** One that prints its answer. */
function question(usage: string, description: string): Command {
  return reader(usage, description)
    .option('-n, --namespace <name>', "the namespace (default: the context's)")
    .addOption(new Option('-o, --output <format>', 'output format').choices(['text', 'json']).default('text'));
}

question('status', 'show GPU nodes, the queue, pairs, groups, violations and tasks')
  .option('-A, --all-namespaces', 'show every namespace')
  .option('-w, --watch', 'keep showing it as it changes')
  .action(async (options: StatusOptions) => {
    await (await import('./status.js')).status(options);
  });

question('explain <pod|kind/name>', 'say why pods wait or were ended, when they start, and what would fix it').action(
  async (target: string, options: AskOptions) => {
    await (await import('./explain.js')).explain(target, options);
  },
);

const repeated = (value: string, earlier: string[] | undefined): string[] => [...(earlier ?? []), value];

question('check', 'find mistakes in manifests, and say what would happen to their pods')
  .requiredOption('-f, --filename <path>', 'a file, a folder, or - for standard input; may be repeated', repeated)
  .option('-R, --recursive', 'also read the folders within a folder')
  .option('--offline', 'ask no cluster, and only look for mistakes')
  .action(async (options: CheckOptions) => {
    await (await import('./check.js')).check(options);
  });

reader('usage', 'show the GPU-hours of each namespace, and how long its GPU pods waited in all')
  .option('-n, --namespace <name>', "the namespace (default: the context's)")
  .option('-A, --all-namespaces', 'show every namespace')
  .option('--since <days|date>', 'how many days to count, or the first one, such as 2030-01-01', '30d')
  .option('--until <date>', 'the last day to count; days are whole, and in UTC (default: today)')
  .addOption(new Option('-o, --output <format>', 'output format').choices(['text', 'json', 'csv']).default('text'))
  .action(async (options: UsageOptions) => {
    await (await import('./usage.js')).usage(options);
  });

program
  .command('simulate')
  .description('replay past GPU jobs under other configs or nodes, and compare the waits')
  .option(
    '--trace <file>',
    'the jobs, at most 1,000,000 rows and 250 MB: CSV with the columns submitted, duration (seconds) and gpus, and optionally team, priority, limit (seconds), cpu and memory; the output of sacct --parsable2; or a Philly or ITP trace (default: the GPU pods that the cluster still has)',
  )
  .option(
    '--nodes <nodes>',
    'at most 10,000 nodes: a size such as 200x8, a YAML or JSON file of Nodes and Namespaces, a .csv file with the columns gpus, cpu and memory, or cluster; join several with +; may be repeated (default: cluster)',
    repeated,
  )
  .option(
    '--config <file>',
    "Berth's config file; may be repeated (default: that of the running Berth if a cluster is read, else the defaults)",
    repeated,
  )
  .addOption(new Option('-o, --output <format>', 'output format').choices(['text', 'json']).default('text'))
  .option('--html <file>', 'also write one page with plots')
  .option('--kubeconfig <file>', 'the kubeconfig (default: KUBECONFIG, else ~/.kube/config)')
  .option('--context <name>', "the kubeconfig's context to use")
  .option('-n, --namespace <name>', 'replay only the pods of this namespace (default: all)')
  .addHelpText(
    'after',
    `
JSON: { runs, actual, skipped: [{ reason, count, first }], notes }
  runs      one for each --nodes and --config: { config, nodes, gpus, teams, sizes, neverStartedReasons } and the figures
  figures   jobs, gpuHours, utilization (0 to 1), wait: { meanSeconds, p95Seconds, maxSeconds }, preemptions,
            lostGpuHours, neverStarted, unfinished; each of teams has them with a name, and each of sizes with gpus
  actual    like a run, for what really happened; only for a cluster's pods, and for sacct with Start`,
  )
  .action(async (options: SimulateOptions) => {
    await (await import('./simulate.js')).simulate(options);
  });

program.hook('preAction', (_program, command) => {
  if (['serve', 'demo'].includes(command.name())) return;
  // A reader such as `head` may leave early.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
    process.exit();
  });
});

addCompletion(program);

// kubectl asks a program of this name for a plugin's completions.
const completes = basename(process.argv[1] ?? '').startsWith('kubectl_complete-');

try {
  await program.parseAsync([...(completes ? ['complete', '--'] : []), ...process.argv.slice(2)], { from: 'user' });
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  process.stderr.write(`berth: ${error.message}\n`, () => process.exit(1));
}
