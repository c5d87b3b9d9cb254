// The page of `--html`. It holds its plotting library, uPlot, and may load nothing.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { printable, toJson } from '../api/text.js';
import type { Plot } from './plots.js';
import { remarksOf, tablesOf, type Report, type Table } from './report.js';

const STYLE = `
body { font: 14px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1200px; margin: 24px auto; padding: 0 16px }
h2 { margin: 24px 0 4px }
p { margin: 0 }
section { overflow-x: auto }
table.figures { border-collapse: collapse; font-variant-numeric: tabular-nums }
.figures th, .figures td { text-align: left; padding: 2px 24px 2px 0; border-bottom: 1px solid #dde2e8 }
#plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)); gap: 16px; margin-top: 24px }
#plots > div { min-width: 0 }
.u-title { font-size: 15px }
.u-legend { font-size: 12px }
#plots .u-legend th::after { content: none }`;

/** uPlot writes titles and labels as text. The colours are Okabe and Ito's, which the colour-blind can tell apart. */
const SCRIPT = `
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000', '#999999'];
for (const { title, xLabel, x, groups, series } of JSON.parse(document.getElementById('data').textContent)) {
  const box = document.getElementById('plots').appendChild(document.createElement('div'));
  const width = 0.8 / series.length;
  const bars = (index) => uPlot.paths.bars({ disp: {
    x0: { unit: 1, values: () => x.map((at) => at - 0.4 + index * width) },
    size: { unit: 1, values: () => [width] },
  } });
  const plot = new uPlot({
    title,
    width: box.clientWidth,
    height: 260,
    scales: { x: { time: false, ...(groups && { range: [-0.5, x.length - 0.5] }) }, y: { range: (_, least, most) => [0, most * 1.05 || 1] } },
    axes: [{ label: xLabel, ...(groups && { splits: () => x, values: () => groups, grid: { show: false } }) }, { size: 60 }],
    series: [
      { label: xLabel.split(' ')[0], value: (_, at) => (groups ? groups[at] : at) ?? '' },
      ...series.map(({ label }, index) => {
        const stroke = COLOURS[index % COLOURS.length];
        return { label, stroke, width: 1.5, points: { show: false }, value: (_, value) => value ?? '', ...(groups && { fill: stroke, paths: bars(index) }) };
      }),
    ],
  }, [x, ...series.map(({ values }) => values)], box);
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: 260 })).observe(box);
}`;

function escaped(text: string): string {
  return printable(text).replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function tableHtml({ title, header, rows }: Table): string {
  const row = (tag: string, cells: readonly string[]): string =>
    `<tr>${cells.map((cell) => `<${tag}>${escaped(cell)}</${tag}>`).join('')}</tr>`;
  const lines = [row('th', header), ...rows.map((cells) => row('td', cells))];
  return `<section><h2>${title}</h2><table class="figures">\n${lines.join('\n')}\n</table></section>`;
}

export function reportHtml(report: Report, plots: readonly Plot[]): string {
  const library = (file: string): string =>
    readFileSync(createRequire(import.meta.url).resolve(`uplot/${file}`), 'utf8');
  const script = `/* ${library('LICENSE')} */\n${library('dist/uPlot.iife.min.js')}${SCRIPT}`.replaceAll('\r', '');
  const digest = createHash('sha256').update(script).digest('base64');
  const [totals = '', ...details] = tablesOf(report).map(tableHtml);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${digest}'">
<title>berth simulate</title>
<style>${library('dist/uPlot.min.css')}${STYLE}</style>
<h1>berth simulate</h1>
${remarksOf(report)
  .map((remark) => `<p>${escaped(remark)}</p>`)
  .join('\n')}
${totals}
<div id="plots"></div>
${details.join('\n')}
<script id="data" type="application/json">${toJson(plots).replaceAll('<', '\\u003c')}</script>
<script>${script}</script>
</html>
`;
}
