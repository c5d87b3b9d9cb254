import { DEFAULT_KUBERNETES_VERSION } from '../../src/sandbox/binaries.js';

/** Of the Kubernetes that the tests run on, such as 34. */
export const MINOR = Number((process.env.BERTH_KUBERNETES_VERSION || DEFAULT_KUBERNETES_VERSION).split('.')[1]);
