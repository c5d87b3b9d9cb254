// What a kubelet does after a container's exit. Its restart count rises only once the container runs again.
import type { Container, ContainerExit, ContainerStatus, PodSpec } from '../api/manifest.js';

/** How the container has ended, if it is not running: a restart shows first as an exit, and then perhaps as a back-off. */
export function exitOf(status: ContainerStatus | undefined): ContainerExit | undefined {
  return status?.state?.waiting ? status.lastState?.terminated : status?.state?.terminated;
}

/** Whether the kubelet starts the container again after this exit, unless the pod is ending. */
export function restartsAfter({ exitCode }: ContainerExit, container: Container, spec: PodSpec): boolean {
  const byRule = container.restartPolicyRules?.some(
    ({ exitCodes }) => exitCodes && (exitCodes.values ?? []).includes(exitCode) === (exitCodes.operator === 'In'),
  );
  const policy = container.restartPolicy ?? spec.restartPolicy ?? 'Always';
  return byRule === true || policy === 'Always' || (policy === 'OnFailure' && exitCode !== 0);
}
