// Keeps the webhook's certificate in a Secret, and its CA in the registration, so that no manifest has to hold either.
// Every replica does this. Both writes carry the version that was read, so all end up with the same certificate.
import { errorFields } from '../api/failures.js';
import type { RawRegistration, RawSecret } from '../api/manifest.js';
import { WEBHOOK } from '../api/timing.js';
import type { Log } from '../telemetry/log.js';
import { hasCode, type Api } from './api.js';
import { pause } from './reflector.js';

const decoded = (text = ''): string => Buffer.from(text, 'base64').toString();
const encoded = (text: string): string => Buffer.from(text).toString('base64');

export class WebhookSecret {
  private readonly secretPath: string;
  private readonly registrationPath: string;

  constructor(
    private readonly api: Pick<Api, 'request' | 'patch'>,
    names: { readonly namespace: string; readonly secret: string; readonly registration: string },
    private readonly server: { use(cert: string, key: string): void },
    private readonly log: Log,
  ) {
    this.secretPath = `/api/v1/namespaces/${names.namespace}/secrets/${names.secret}`;
    this.registrationPath = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${names.registration}`;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.align(signal);
        await pause(WEBHOOK.recheckMs, signal);
      } catch (error) {
        if (!hasCode(error, 409)) this.log.warn(errorFields(error), "cannot keep the webhook's certificate");
        await pause(WEBHOOK.reloadMs, signal);
      }
    }
  }

  private async align(signal: AbortSignal): Promise<void> {
    const read = <T>(path: string): Promise<T> => this.api.request('GET', path, undefined, { signal });
    const found = await read<RawSecret>(this.secretPath);
    const { data = {} } = found.data ? found : await this.fill(found, await read(this.registrationPath));
    this.server.use(decoded(data['tls.crt']), decoded(data['tls.key']));
    await this.trust(await read(this.registrationPath), decoded(data['ca.crt'] || data['tls.crt']).trim());
  }

  private async fill({ metadata: { resourceVersion } }: RawSecret, { webhooks }: RawRegistration): Promise<RawSecret> {
    const { service, url = '' } = webhooks[0]?.clientConfig ?? {};
    const host = service ? `${service.name}.${service.namespace}.svc` : new URL(url).hostname.replace(/^\[|\]$/g, '');
    // Loaded only now, since most processes never need it.
    const { cert, key } = await (await import('./self-signed.js')).selfSigned(host);
    const data = { 'tls.crt': encoded(cert), 'tls.key': encoded(key) };
    return this.api.patch(this.secretPath, { metadata: { resourceVersion }, data });
  }

  private async trust({ metadata: { resourceVersion }, webhooks }: RawRegistration, ca: string): Promise<void> {
    const lacking = webhooks.flatMap(({ name, clientConfig }) => {
      const bundle = decoded(clientConfig.caBundle);
      // The CA before this one stays, because another replica may still serve its certificate.
      const [previous = ''] = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/.exec(bundle) ?? [];
      return bundle.includes(ca) ? [] : { name, clientConfig: { caBundle: encoded(`${ca}\n${previous}\n`) } };
    });
    if (lacking.length === 0) return;
    // Without the order, a patch of some entries could move them.
    const order = { '$setElementOrder/webhooks': webhooks.map(({ name }) => ({ name })) };
    await this.api.patch(this.registrationPath, { metadata: { resourceVersion }, ...order, webhooks: lacking });
  }
}
