// The run's network namespace is a router. It has the API server, and a cable to each node's own namespace.
import { writeFileSync } from 'node:fs';
import { output } from '../../support/tools.js';

/** That of the `kubernetes` Service. With the API server listening there, pods reach it without kube-proxy. */
export const API_ADDRESS = '10.96.0.1';

export const addressOf = (node: number): string => `10.200.${node}.2`;
export const podRangeOf = (node: number): string => `10.244.${node}.0/24`;

function ip(commands: string[], pid = process.pid): Promise<string> {
  return output('nsenter', [`--target=${pid}`, '--net', 'ip', '-batch', '-'], { input: commands.join('\n') });
}

export async function startRouter(): Promise<void> {
  await ip(['link set lo up', `address add ${API_ADDRESS}/32 dev lo`]);
  writeFileSync('/proc/sys/net/ipv4/ip_forward', '1');
}

/** Connects the network namespace of the process as this node's. */
export async function connect(node: number, pid: number): Promise<void> {
  const [cable, gateway] = [`node${node}`, `10.200.${node}.1`];
  await ip([
    `link add ${cable} type veth peer name eth0 netns ${pid}`,
    `address add ${gateway}/24 dev ${cable}`,
    `link set ${cable} up`,
    `route add ${podRangeOf(node)} via ${addressOf(node)}`,
  ]);
  await ip(
    [
      'link set lo up',
      `address add ${addressOf(node)}/24 dev eth0`,
      'link set eth0 up',
      `route add default via ${gateway}`,
    ],
    pid,
  );
}

export async function disconnect(node: number): Promise<void> {
  await ip([`link set node${node} down`]);
}
