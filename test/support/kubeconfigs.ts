// The ways to reach a cluster that kubectl knows. Each is tried with kubectl and with Berth, which must agree.
import { spawn } from 'node:child_process';
import { chmodSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import type { Cluster } from './cluster.js';
import { MAIN, run } from './tools.js';
import { startTunnel } from './tunnels.js';
import { until } from './until.js';

const REVIEW = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
/** A name that never resolves, so only a proxy can lead to it. */
const HIDDEN = 'api.berth.invalid';
const V1 = 'client.authentication.k8s.io/v1';
const NO_PROXIES = Object.fromEntries(
  ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((name) => [
    [name, ''],
    [name.toLowerCase(), ''],
  ]),
);

/** Asks the API server who Berth is, more times at once than there are connections. */
const WHO_AM_I = `
import { Api } from ${JSON.stringify(join(dirname(MAIN), '../kube/api.js'))};
import { loadCredentials } from ${JSON.stringify(join(dirname(MAIN), '../kube/credentials.js'))};
const api = new Api(loadCredentials({}));
const [review] = await Promise.all(Array.from({ length: 40 }, () => api.create('${REVIEW}', {})));
console.log(JSON.stringify(review));
api.close();`;

export function describeKubeconfigs(c: Cluster): void {
  const stops: (() => unknown)[] = [];
  afterEach(() => stops.splice(0).forEach((stop) => stop()));
  const apiPort = () => Number(new URL(c.plane.server).port);

  async function tunnel(scheme, port) {
    const tls = { cert: readFileSync(c.plane.certFile), key: readFileSync(c.plane.keyFile) };
    const started = await startTunnel(scheme, port, tls);
    stops.push(() => started.stop());
    return started;
  }

  /** Writes a kubeconfig with files beside it, in a folder that is not the working directory. */
  function setUp({ cluster = {}, user = { token: c.plane.tokens.admin } as object, files = {}, env = {} }) {
    const folder = mkdtempSync(join(c.plane.workspace.root, 'kubeconfig-'));
    const config = JSON.stringify({
      'current-context': 'c',
      clusters: [
        { name: 'c', cluster: { server: c.plane.server, 'certificate-authority': c.plane.certFile, ...cluster } },
      ],
      users: [{ name: 'c', user }],
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
    });
    for (const [name, text] of Object.entries({ ...files, config, 'who.mjs': WHO_AM_I })) {
      writeFileSync(join(folder, name), text);
      chmodSync(join(folder, name), 0o700);
    }
    return { folder, env: { ...NO_PROXIES, KUBECONFIG: join(folder, 'config'), KUBECACHEDIR: folder, ...env } };
  }

  /** The user that the API server sees. `through` wraps each command. */
  async function agreedUser({ folder, env }, through = (command, args) => run(command, args, { env })) {
    const ask = async (command, args) => {
      const { code, stdout, stderr } = await through(command, args);
      if (code !== 0) throw new Error(`${command} ended with code ${code}:\n${stderr}${stdout}`);
      return JSON.parse(stdout.slice(stdout.indexOf('{'))).status.userInfo;
    };
    const expected = await ask(c.plane.binaries.kubectl, ['auth', 'whoami', '-o', 'json']);
    expect(await ask(process.execPath, [join(folder, 'who.mjs')])).toEqual(expected);
    return expected;
  }

  async function allAreAlice(settings) {
    for (const user of await Promise.all(settings.map((setting) => agreedUser(setUp(setting)))))
      expect(user).toMatchObject({ username: 'alice' });
  }

  const answer = (token) =>
    `printf '{"apiVersion":"${V1}","kind":"ExecCredential","status":{"token":"%s"}}' "${token}"`;
  const exec = (more = {}) => ({ exec: { apiVersion: V1, command: './plugin', interactiveMode: 'Never', ...more } });
  const plugin = (script) => ({ plugin: `#!/bin/sh\n${script}\n` });

  describe('Berth is the same user as kubectl with', () => {
    test('a token file that ends in a newline, and credentials that compete', async () => {
      const { admin, alice } = c.plane.tokens;
      const files = { token: `${alice}\n`, ...plugin('exit 1') };
      const users = [{ tokenFile: 'token' }, { tokenFile: 'token', token: admin }, { token: alice, ...exec() }];
      await allAreAlice(users.map((user) => ({ user, files })));
    });

    test('an exec plugin at a relative path, which is run once and told the same in KUBERNETES_EXEC_INFO', async () => {
      const setting = setUp({
        cluster: { extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }] },
        user: exec({ provideClusterInfo: true, env: [{ name: 'TOKEN', value: c.plane.tokens.alice }] }),
        files: plugin(`printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> "$0.log"; ${answer('$TOKEN')}`),
      });
      expect(await agreedUser(setting)).toMatchObject({ username: 'alice' });
      const lines = readFileSync(join(setting.folder, 'plugin.log'), 'utf8').split('\n').filter(Boolean);
      const [byKubectl, ...byBerth] = lines.map((line) => JSON.parse(line));
      expect(byKubectl.spec.cluster.config).toEqual({ audience: 'a' });
      expect(byBerth).toEqual([byKubectl]);
    });

    test('an exec plugin that prompts on a terminal', async () => {
      const setting = setUp({
        user: exec({ interactiveMode: 'Always' }),
        files: plugin(`[ -t 0 ] || exit 1; echo 'Your token?' >&2; read -r token; ${answer('$token')}`),
      });
      const onTerminal = async (command, args) => {
        const line = [command, ...args].map((word) => `'${word}'`).join(' ');
        const flags =
          process.platform === 'darwin' ? ['-q', '/dev/null', 'sh', '-c', line] : ['-qec', line, '/dev/null'];
        const child = spawn('script', flags, { env: { ...process.env, ...setting.env } });
        stops.push(() => child.kill());
        let [stdout, ended] = ['', false];
        child.on('close', () => (ended = true)).stdout.on('data', (chunk) => (stdout += chunk));
        await until('it prompts', () => stdout.includes('Your token?'));
        child.stdin.write(`${c.plane.tokens.alice}\n`);
        await until('it ends', () => ended);
        return { code: child.exitCode, stdout, stderr: '' };
      };
      expect(await agreedUser(setting, onTerminal)).toMatchObject({ username: 'alice' });
    });

    test('every impersonation key', async () => {
      const [groups, extra] = [['dev', 'équipe, un'], { 'example.com/scope': ['a', 'b'] }];
      const user = {
        token: c.plane.tokens.admin,
        as: 'zoë',
        'as-uid': '7',
        'as-groups': groups,
        'as-user-extra': extra,
      };
      expect(await agreedUser(setUp({ user }))).toEqual({
        username: 'zoë',
        uid: '7',
        groups: [...groups, 'system:authenticated'],
        extra,
      });
    });

    test('HTTPS_PROXY, with a password; a server on loopback goes round it', async () => {
      const { url, asked } = await tunnel('http', apiPort());
      const env = { HTTPS_PROXY: url.replace('//', '//me:p%40ss@'), NO_PROXY: 'other.invalid' };
      await agreedUser(setUp({ env }));
      expect(asked).toEqual([]);
      await agreedUser(setUp({ env, cluster: { server: `https://${HIDDEN}`, 'tls-server-name': 'kubernetes' } }));
      expect(new Set(asked)).toEqual(new Set([`me:p@ss@${HIDDEN}:443`]));
    });

    test.each(['socks5', 'https'])('a proxy-url of %s, to an address and to a name', async (scheme) => {
      const { url, asked } = await tunnel(scheme, apiPort());
      const servers = [{}, { server: `https://${HIDDEN}`, 'tls-server-name': 'kubernetes' }];
      await Promise.all(servers.map((server) => agreedUser(setUp({ cluster: { 'proxy-url': url, ...server } }))));
      expect(new Set(asked)).toEqual(new Set([`127.0.0.1:${apiPort()}`, `${HIDDEN}:443`]));
    });

    test('kubectl proxy, to which no token is sent', async () => {
      const flags = ['proxy', '--address=127.0.0.1', '--port=0', `--kubeconfig=${c.kubeconfig('alice')}`];
      const child = spawn(c.plane.binaries.kubectl, flags);
      stops.push(() => child.kill());
      let printed = '';
      child.stdout.on('data', (chunk) => (printed += chunk));
      const port = await until('it listens', () => /127\.0\.0\.1:(\d+)/.exec(printed)?.[1]);
      const { url, asked } = await tunnel('http', Number(port));
      await allAreAlice([
        { cluster: { server: `http://127.0.0.1:${port}` } },
        { cluster: { server: `127.0.0.1:${port}` } },
        { cluster: { server: `http://${HIDDEN}` }, env: { http_proxy: url } },
      ]);
      expect(new Set(asked)).toEqual(new Set([HIDDEN]));
    });
  });

  test('where kubectl fails, berth status fails too and names the cause', async () => {
    const [refusing, socks] = [await tunnel('http', undefined), await tunnel('socks5', apiPort())];
    const cases = [
      [{ cluster: { 'proxy-url': refusing.url } }, 'the proxy answered 403'],
      [{ cluster: { 'proxy-url': socks.url, server: `https://${HIDDEN}` } }, "does not match certificate's altnames"],
      [{ user: exec({ interactiveMode: 'Always' }), files: plugin('') }, './plugin needs a terminal'],
    ];
    const bothFail = async ([setting, cause]) => {
      const { env } = setUp(setting);
      expect(await run(c.plane.binaries.kubectl, ['get', '--raw=/api'], { env })).toMatchObject({ code: 1 });
      expect(await run(process.execPath, [MAIN, 'status'], { env })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(cause),
      });
    };
    await Promise.all(cases.map(bothFail));
  });
}
