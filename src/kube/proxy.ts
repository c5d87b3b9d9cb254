// The way to the API server: direct, or through the proxy that kubectl would use.
import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, rootCertificates, type PeerCertificate } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { SocksProxyAgent } from 'socks-proxy-agent';
import { UserError } from '../api/errors.js';

const SCHEMES = ['http:', 'https:', 'socks5:', 'socks5h:'];
const NEVER_PROXIED = ['127.0.0.0/8', '::1'];

export type TlsSettings = Pick<https.RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;

/** Go's programs take an address without a scheme as plain HTTP. */
export function parseUrl(text: string): URL | undefined {
  const url = text.includes('://') ? text : `http://${text}`;
  return URL.canParse(url) ? new URL(url) : undefined;
}

/** The cluster's `proxy-url`, else the environment's proxy unless the server is exempt from it. */
export function proxyFor(server: URL, proxyUrl: string | undefined, env: NodeJS.ProcessEnv): URL | undefined {
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const text = proxyUrl || (isExempt(server, read('NO_PROXY')) ? '' : read(variable));
  if (text === '') return undefined;
  const proxy = parseUrl(text);
  if (proxy && SCHEMES.includes(proxy.protocol)) return proxy;
  // The address is not shown, since it may hold a password.
  throw new UserError(`${proxyUrl ? "the kubeconfig's proxy-url" : variable} is not an http, https or socks5 URL`);
}

/** NO_PROXY by Go's rules. npm's readers of it know no CIDR ranges, and `example.com` does not cover its subdomains there. */
function isExempt(server: URL, noProxy: string): boolean {
  const host = hostOf(server);
  const port = server.port || (server.protocol === 'https:' ? '443' : '80');
  const covers = (entry: string): boolean => {
    const [, bracketed, plain, onlyPort = port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(entry) ?? [];
    const pattern = bracketed ?? plain ?? entry;
    if (pattern === '' || onlyPort !== port) return false;
    if (isIP(host) !== 0) return isInRange(host, pattern);
    const domain = pattern.replace(/^\*\./, '.');
    return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
  };
  const entries = noProxy.split(',').map((entry) => entry.trim().toLowerCase());
  return host === 'localhost' || entries.includes('*') || [...NEVER_PROXIED, ...entries].some(covers);
}

/** The range is a CIDR or one address. */
function isInRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const [, network = '', bits = width] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}

/** Without the brackets of an IPv6 address. */
function hostOf(url: URL): string {
  return urlToHttpOptions(url).hostname ?? '';
}

export function agentFor(server: URL, proxy: URL | undefined, tls: TlsSettings): http.Agent {
  const secure = server.protocol === 'https:';
  if (!proxy) return secure ? new https.Agent(tls) : new http.Agent();
  const agent = proxyAgent(proxy, secure, tls);
  // A proxy agent's constructor takes the settings for the proxy. Those for the server go with every request.
  Object.assign(agent.options, tls, {
    secureEndpoint: secure,
    // Left alone, it would check the certificate of a server that has only an IP address against another name.
    checkServerIdentity: (_name: string, certificate: PeerCertificate) =>
      checkServerIdentity(tls.servername ?? hostOf(server), certificate),
  });
  return Object.assign(agent, { protocol: server.protocol });
}

function proxyAgent(
  proxy: URL,
  secure: boolean,
  { ca, rejectUnauthorized = true }: TlsSettings,
): http.Agent & { options: object } {
  // For kubectl, socks5 means that the proxy resolves the server's name. This library calls that socks5h.
  if (proxy.protocol.startsWith('socks')) return new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'));
  // kubectl trusts the cluster's CA for an https proxy too.
  const secureContext =
    proxy.protocol === 'https:' && ca ? createSecureContext({ ca: [...rootCertificates, ca].flat() }) : undefined;
  const trust = { secureContext, rejectUnauthorized };
  return secure ? new HttpsProxyAgent(proxy, trust) : new HttpProxyAgent(proxy, trust);
}
