import { join } from 'node:path';
import { OUTPUT } from './machine.js';

/** `app` has the name that the manifests of test/support use. */
export const IMAGES = {
  pause: 'example.com/pause',
  app: 'example.com/app',
  scheduler: 'example.com/kube-scheduler',
  berth: 'example.com/berth',
} as const;
export const TAG = '1';

export type Image = keyof typeof IMAGES;

export const archiveOf = (image: Image): string => join(OUTPUT, `${image}.tar`);
