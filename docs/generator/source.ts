// Reads declarations and their doc comments from src.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { code, required, table } from './markdown.js';

const files = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => join('src', file))
  .sort();

// The libraries' types are left unread. That saves most of the time, and no documented type comes from one.
const program = ts.createProgram(files, {
  noResolve: true,
  strict: true,
  module: ts.ModuleKind.NodeNext,
  lib: ['lib.es2023.d.ts'],
  types: [],
});

export const checker = program.getTypeChecker();

/** The nodes of one kind, in all of src or in one file. */
export function nodesOf<T extends ts.Node>(is: (node: ts.Node) => node is T, file?: string): T[] {
  const found: T[] = [];
  const visit = (node: ts.Node): void => {
    if (is(node)) found.push(node);
    node.forEachChild(visit);
  };
  for (const each of file === undefined ? files : [file]) program.getSourceFile(each)?.forEachChild(visit);
  return found;
}

export function commentOf(node: ts.Node): string {
  return ts.getTextOfJSDocComment(ts.getJSDocCommentsAndTags(node).findLast(ts.isJSDoc)?.comment) ?? '';
}

/** The value of a string literal, or of a constant that holds one. */
export function stringOf(node: ts.Node | undefined): string | undefined {
  const type = node && checker.getTypeAtLocation(node);
  return type?.isStringLiteral() ? type.value : undefined;
}

export function propertyOf(object: ts.Node | undefined, name: string): ts.Expression | undefined {
  const properties = object && ts.isObjectLiteralExpression(object) ? object.properties : [];
  return properties.filter(ts.isPropertyAssignment).find((each) => each.name.getText() === name)?.initializer;
}

export function declarationOf(name: string, file: string): ts.Node {
  const found = nodesOf(ts.isIdentifier, file).find(
    (each) => each.text === name && ts.getNameOfDeclaration(each.parent as ts.Declaration) === each,
  )?.parent;
  if (!found) throw new Error(`${file} does not declare ${name}`);
  return found;
}

/** A table of the fields of the object schema that the constant holds. */
export function schemaTable(name: string, file: string): string {
  const { initializer } = declarationOf(name, file) as ts.VariableDeclaration;
  const { properties } = (initializer as ts.CallExpression).arguments[0] as ts.ObjectLiteralExpression;
  const rows = properties.map((field) => {
    const key = field.name?.getText() ?? '';
    return [code(key), required(commentOf(field), `the field ${key} in ${file}`)];
  });
  return table(['Field', 'Meaning'], rows);
}
