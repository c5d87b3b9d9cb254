// The simulated kubelet of the other tests is held to the same stories, in test/e2e/sandbox.test.ts.
import { play, STORIES } from '../support/kubelet-stories.js';
import { scenario } from './support/harness.js';

for (const story of STORIES) {
  scenario(story.title, (s) => play(story, 'subject', s, (container, code) => s.exit('subject', code, container)));
}
