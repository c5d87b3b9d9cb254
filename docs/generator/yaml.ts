// Reads the comments of YAML files.
import { readFileSync } from 'node:fs';
import {
  isMap,
  isScalar,
  parseAllDocuments,
  stringify,
  type Document,
  type Node,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { code, required, table } from './markdown.js';

export function documentsOf(file: string): Document[] {
  return [...parseAllDocuments(readFileSync(file, 'utf8'))];
}

/** The parser gives the comments above a collection's first entry to the collection. A blank line parts two comments. */
function commentsAbove(node: Node, index: number, collection: YAMLMap | YAMLSeq): string[] {
  const text = (index === 0 && collection.commentBefore) || node.commentBefore || '';
  return text.replace(/^ /gm, '').trim().split('\n\n');
}

/** The items of a list, each with the comment above it. */
export function itemsOf<T>(list: unknown): { item: T; comment: string }[] {
  const sequence = list as YAMLSeq<Node>;
  return sequence.items.map((node, index) => ({
    item: node.toJSON() as T,
    comment: commentsAbove(node, index, sequence).at(-1) ?? '',
  }));
}

interface Setting {
  readonly key: string;
  readonly comment: string;
  /** The comments before its own, such as the header of the file. */
  readonly preface: string[];
  readonly value: Node;
}

function settingsOf(map: unknown, prefix = ''): Setting[] {
  const collection = map as YAMLMap<Node, Node>;
  return collection.items.map(({ key, value }, index) => ({
    key: prefix + String(key),
    comment: commentsAbove(key, index, collection).at(-1) ?? '',
    preface: commentsAbove(key, index, collection).slice(0, -1),
    value: value as Node,
  }));
}

/** A map with no comments in it is one value, such as a container's resources. */
function isSection({ value }: Setting): boolean {
  return isMap(value) && !value.flow && settingsOf(value).some((each) => each.comment || isSection(each));
}

function defaultOf(value: Node): string {
  if (isScalar(value)) return code(value.source || "''");
  return code(stringify(value.toJSON(), { collectionStyle: 'flow', lineWidth: 0 }).trim());
}

/** A table of the file's plain settings, and a heading and a table for each of its sections. */
export function settingsBlocks(file: string): string[] {
  const rowsOf = (setting: Setting): string[][] => {
    const { key, comment, value } = setting;
    if (!isSection(setting)) return [[code(key), defaultOf(value), required(comment, `${key} in ${file}`)]];
    return [...(comment ? [[code(key), '', comment]] : []), ...settingsOf(value, `${key}.`).flatMap(rowsOf)];
  };
  const tableOf = (settings: Setting[]): string => table(['Key', 'Default', 'Meaning'], settings.flatMap(rowsOf));
  const [document] = documentsOf(file);
  const all = settingsOf(document?.contents);
  return [
    ...(all[0]?.preface ?? []),
    tableOf(all.filter((each) => !isSection(each))),
    ...all
      .filter(isSection)
      .flatMap(({ key, comment, value }) => [`## ${key}`, comment, tableOf(settingsOf(value, `${key}.`))]),
  ];
}
