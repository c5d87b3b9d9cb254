import ts from 'typescript';
import { CAUSES } from '../../src/api/reasons.js';
import { code, table, type Page } from './markdown.js';
import { checker, commentOf, declarationOf, nodesOf, propertyOf, stringOf } from './source.js';

/** Each command, with the interface that it prints and that interface's file. */
const OUTPUTS = [
  ['berth explain POD', 'Explanation', 'src/report/explain.ts'],
  ['berth explain KIND/NAME', 'WorkloadExplanation', 'src/report/explain-workload.ts'],
  ['berth check', 'Report', 'src/check/check.ts'],
  ['berth simulate', 'Report', 'src/simulate/report.ts'],
  ['berth usage', 'Report', 'src/cli/usage.ts'],
] as const;

/** The lists of `berth status`, each of which is made by a call of `section<Row>`. */
function statusLists(): { field: string; row: ts.Type }[] {
  return nodesOf(ts.isCallExpression)
    .flatMap(({ typeArguments, arguments: [spec], expression }) => {
      const [field, row] = [stringOf(propertyOf(spec, 'field')), typeArguments?.[0]];
      return expression.getText() === 'section' && field && row ? { field, row: checker.getTypeAtLocation(row) } : [];
    })
    .sort((a, b) => a.field.localeCompare(b.field, 'en'));
}

export function jsonPage(): Page {
  const outputs = new Map(
    OUTPUTS.map(([command, name, file]) => [checker.getTypeAtLocation(declarationOf(name, file)), command]),
  );
  const causeCode = checker.getTypeAtLocation(declarationOf('CauseCode', 'src/api/reasons.ts'));
  /** The interfaces that fields refer to. It grows while their own tables are made. */
  const shared = new Set<ts.Type>();

  function describe(type: ts.Type): string {
    if (type.flags & ts.TypeFlags.Boolean) return 'boolean';
    if (type === causeCode) return '[code](#codes)';
    if (type.isUnion()) {
      const parts = type.types.filter(({ flags }) => !(flags & ts.TypeFlags.Undefined)).map(describe);
      return parts.sort((a, b) => Number(a === 'null') - Number(b === 'null') || a.localeCompare(b, 'en')).join(' or ');
    }
    if (type.isStringLiteral()) return code(type.value);
    if (checker.isArrayType(type)) return `list of ${checker.getTypeArguments(type as ts.TypeReference).map(describe)}`;
    if (outputs.has(type)) return `as for ${code(outputs.get(type) ?? '')}`;
    if (!type.isClassOrInterface())
      return checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation).replaceAll('readonly ', '');
    shared.add(type);
    return `[${type.symbol.name}](#${type.symbol.name.toLowerCase()})`;
  }

  const fieldsOf = (type: ts.Type): string =>
    table(
      ['Field', 'Type', 'Notes'],
      type
        .getProperties()
        .map((field) => [
          code(field.name),
          describe(checker.getTypeOfSymbol(field)),
          ts.displayPartsToString(field.getDocumentationComment(checker)),
        ]),
    );

  const blocks = [
    '## berth status',
    commentOf(declarationOf('statusJson', 'src/report/status.ts')),
    ...statusLists().flatMap(({ field, row }) => [
      `### ${field}`,
      ts.displayPartsToString(row.symbol.getDocumentationComment(checker)),
      fieldsOf(row),
    ]),
    ...[...outputs].flatMap(([type, command]) => [`## ${command}`, fieldsOf(type)]),
    '## Shared types',
  ];
  for (const type of shared) blocks.push(`### ${type.symbol.name}`, fieldsOf(type));
  const codes = Object.entries(CAUSES).map(([name, meaning]) => [code(name), meaning]);
  return {
    title: 'JSON output',
    source: 'the types that the commands print with `-o json`, and `src/api/reasons.ts`',
    blocks: [
      'Later releases may add fields and values, and may reword any message, fix or note. Times are in RFC 3339. A value that does not apply, or that you may not see, is `null`.',
      ...blocks,
      '## Codes',
      table(['Code', 'Meaning'], codes),
    ],
  };
}
