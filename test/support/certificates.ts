import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { LOOPBACK } from '../../src/sandbox/ports.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

export interface Certificate {
  readonly name: string;
  readonly signingKey: webcrypto.CryptoKey;
  /** Both in PEM form. */
  readonly cert: string;
  readonly key: string;
}

/** Valid for loopback, for an hour. Without an issuer, it is a CA. */
export async function certify(name: string, issuer?: Certificate, usage?: 'serverAuth' | 'clientAuth') {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const own = { name: `CN=${name}`, signingKey: keys.privateKey };
  const certificate = await x509.X509CertificateGenerator.create({
    subject: own.name,
    issuer: (issuer ?? own).name,
    notBefore: new Date(Date.now() - 60_000),
    notAfter: new Date(Date.now() + 3_600_000),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: (issuer ?? own).signingKey,
    extensions: [
      new x509.BasicConstraintsExtension(!issuer, undefined, true),
      new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: LOOPBACK }]),
      ...(usage ? [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[usage]])] : []),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { ...own, cert: certificate.toString('pem'), key };
}
