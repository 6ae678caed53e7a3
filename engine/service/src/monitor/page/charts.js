// The plots and the timeline.

import { bytes, count, date, html, note, svg } from "./dom.js";

export const WINDOW_SECONDS = 60;

// The least of 2, 4 and 10 times a power of ten that is not below `number`, so that its half is round too.
function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return [2, 4, 10].map((step) => step * power).find((top) => top >= number);
}

// `series` maps each label to its points: [seconds ago, value]. A value of null leaves a gap.
export function plot(place, series, format) {
  const [width, height, left, bottom] = [place.clientWidth, 150, 52, 18];
  const values = Object.values(series).flat().map(([, value]) => value ?? 0);
  const top = roundUp(Math.max(2, ...values));
  const x = (ago) => width - (ago / WINDOW_SECONDS) * (width - left);
  const y = (value) => 8 + (1 - value / top) * (height - bottom - 8);

  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  const times = [
    svg("text", { x: left, y: height - 3 }, `${WINDOW_SECONDS} s ago`),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
  ];
  const lines = Object.values(series).flatMap((points, index) => {
    const runs = [[]];
    for (const [ago, value] of points) {
      if (value === null) runs.push([]);
      else runs.at(-1).push(`${x(ago)},${y(value)}`);
    }
    // The last point comes twice, so that a run of one shows as a dot.
    const line = (run) => svg("polyline", { class: `series-${index}`, points: [...run, run.at(-1)].join(" ") });
    return runs.filter((run) => run.length > 0).map(line);
  });
  const legend = Object.entries(series).map(([label, points], index) => {
    const latest = points.at(-1)?.[1] ?? null;
    return html("span", { class: `series-${index}` }, `${label} `, html("b", {}, latest === null ? "–" : format(latest)));
  });
  place.replaceChildren(svg("svg", { height }, grid, times, lines), html("div", { class: "legend" }, legend));
}

// Segments are bars and snapshots are dots, along the log's entries up to `last`.
export function timeline(place, { segments, snapshots }, last) {
  if (segments.length === 0) return place.replaceChildren(note("There is no log yet."));
  const [width, margin] = [place.clientWidth, 8];
  const start = Math.min(segments[0].index - 1, ...snapshots.map((file) => file.index));
  const end = Math.max(start + 1, last, segments.at(-1).index - 1, ...snapshots.map((file) => file.index));
  const x = (index) => margin + ((index - start) / (end - start)) * (width - 2 * margin);
  const title = (file, what) => svg("title", {}, `${file.name}\n${what}\n${bytes(file.bytes)}, written ${date(file.modified)}`);

  const bars = segments.map((file, at) => {
    const next = segments[at + 1];
    const through = next ? next.index - 1 : end;
    const kind = !next ? "series-0" : file.name.endsWith(".segz") ? "packed" : "sealed";
    const shape = { class: kind, x: x(file.index - 1), y: 20, height: 22, rx: 3 };
    shape.width = Math.max(4, x(through) - shape.x);
    return svg("rect", shape, title(file, `entries ${count(file.index)} to ${count(through)}`));
  });
  const dots = snapshots.map((file) =>
    svg("circle", { class: "series-1", cx: x(file.index), cy: 9, r: 7 }, title(file, `through entry ${count(file.index)}`)));
  const ends = [
    svg("text", { x: margin, y: 57 }, `entry ${count(start + 1)}`),
    svg("text", { x: width - margin, y: 57, "text-anchor": "end" }, `entry ${count(last)}, now`),
  ];
  const keys = [["series-1", "● snapshot"], ["packed", "■ compacted"], ["sealed", "■ sealed"], ["series-0", "■ open"]];
  const legend = keys.map(([kind, label]) => html("span", { class: kind }, label));
  place.replaceChildren(svg("svg", { height: 62 }, bars, dots, ends), html("div", { class: "legend" }, legend));
}
