// The pages of Berth's config and of the chart.
import { code, table, type Page } from './markdown.js';
import { schemaTable } from './source.js';
import { documentsOf, itemsOf, settingsBlocks } from './yaml.js';

export function configPage(): Page {
  return {
    title: 'Config',
    source: '[config/berth.yaml](../../config/berth.yaml) and `src/config/policies.ts`',
    blocks: [
      ...settingsBlocks('config/berth.yaml'),
      '## Fields of a policy',
      schemaTable('POLICY', 'src/config/policies.ts'),
    ],
  };
}

interface Rule {
  readonly resources: string[];
  readonly resourceNames?: string[];
  readonly verbs: string[];
}

function rolesIn(file: string): string[] {
  const roles = documentsOf(file).filter((document) => document.has('rules'));
  return roles.flatMap((role) => [
    `### ${role.get('kind')} ${role.getIn(['metadata', 'name'])}`,
    table(
      ['Resources', 'Verbs', 'Notes'],
      itemsOf<Rule>(role.get('rules')).map(({ item: { resources, resourceNames, verbs }, comment }) => [
        resources.join(', ') + (resourceNames ? ` named ${resourceNames.map(code).join(', ')}` : ''),
        verbs.join(', '),
        comment,
      ]),
    ),
  ]);
}

export function chartPage(): Page {
  return {
    title: 'The chart',
    source: '[values.yaml](../../deploy/chart/values.yaml) and the roles that the chart renders by default',
    blocks: [
      ...settingsBlocks('deploy/chart/values.yaml'),
      '## Rights',
      ...['deploy/manifests/rbac.yaml', 'deploy/webhook/certificate.yaml'].flatMap(rolesIn),
    ],
  };
}
