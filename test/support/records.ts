// Stored records as they are in a cluster, written without Berth's own code.
export const record = (name: string, value: object) => ({
  [`record.berth.scheduler/${name}`]: JSON.stringify({ v: 1, ...value }),
});

export const readRecord = (name: string, annotations) =>
  JSON.parse(annotations?.[`record.berth.scheduler/${name}`] ?? 'null') ?? undefined;
