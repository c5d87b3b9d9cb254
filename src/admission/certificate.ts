import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf, UserError } from '../api/errors.js';

export interface CertificateFiles {
  readonly certFile: string;
  readonly keyFile: string;
}

export interface Certificate {
  readonly cert: string;
  readonly key: string;
  readonly expires: number;
}

/** Throws unless these are a certificate and its key, in PEM form. */
export function certificateOf(cert: string, key: string): Certificate {
  const leaf = new X509Certificate(cert);
  if (!leaf.checkPrivateKey(createPrivateKey(key))) throw new Error("the key is not the certificate's");
  createSecureContext({ cert, key });
  return { cert, key, expires: Date.parse(leaf.validTo) };
}

/** Returns `known` itself if the files still hold it. Throws unless they hold a certificate and its key. */
export function readCertificate({ certFile, keyFile }: CertificateFiles, known?: Certificate): Certificate {
  if (!certFile || !keyFile)
    throw new UserError(
      '--admission-listen needs admission.certFile and admission.keyFile in the config file, or --admission-secret',
    );
  try {
    const [cert, key] = [readFileSync(certFile, 'utf8'), readFileSync(keyFile, 'utf8')];
    if (cert === known?.cert && key === known.key) return known;
    return certificateOf(cert, key);
  } catch (error) {
    throw new UserError(
      `cannot use the webhook's certificate ${certFile} with the key ${keyFile}: ${messageOf(error)}`,
    );
  }
}
