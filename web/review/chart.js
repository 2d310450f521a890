// A line chart as inline SVG, with the same figures as a table.
import { element } from "../common/dom.js";
import { hint, table } from "./page.js";

const [WIDTH, HEIGHT] = [360, 180];
const [LEFT, RIGHT, TOP, BOTTOM] = [44, 350, 12, 154];

const dayOf = (date) => new Date(date).toLocaleDateString("en", { dateStyle: "medium", timeZone: "UTC" });

export const SHARE = {
  format: (value) => value.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 }),
  range: (values) => [0, [0.02, 0.1, 0.2, 0.5].find((top) => values.every((value) => value <= top)) ?? 1],
};
export const KAPPA = { format: (value) => value.toFixed(2), range: (values) => [values.some((value) => value < 0) ? -1 : 0, 1] };

export const figureText = ({ value, n }, scale) => (n ? `${value === null ? "undefined" : scale.format(value)} (n = ${n.toLocaleString("en")})` : "no data");

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function drawing(title, days, lines, scale) {
  const [low, high] = scale.range(lines.flatMap(({ periods }) => periods.map(({ value }) => value ?? 0)));
  const x = (index) => (days.length > 1 ? LEFT + ((RIGHT - LEFT) * index) / (days.length - 1) : (LEFT + RIGHT) / 2);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low);
  const grid = [low, (low + high) / 2, high].flatMap((value) => [
    shape("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, scale.format(value)),
  ]);
  const ends = days.length > 1 ? [[0, "start"], [days.length - 1, "end"]] : [[0, "middle"]];
  const dates = ends.map(([index, anchor]) => shape("text", { x: x(index), y: HEIGHT - 6, "text-anchor": anchor }, days[index]));
  const series = lines.map(({ name, periods }, number) => {
    const known = periods.map((figure, index) => ({ ...figure, index })).filter(({ value }) => value !== null);
    const dot = (each) =>
      shape("circle", { cx: x(each.index), cy: y(each.value), r: known.length > 14 ? 1.6 : 3 }, shape("title", {}, `${name}, ${days[each.index]}: ${figureText(each, scale)}`));
    const points = known.map(({ index, value }) => `${x(index)},${y(value)}`).join(" ");
    return shape("g", { class: `series-${number}` }, shape("polyline", { points }), ...known.map(dot));
  });
  return shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}, over time. The table below has the figures.` }, ...grid, ...dates, ...series);
}

function legend(lines, scale) {
  const swatch = (number) => shape("svg", { class: `series-${number}`, viewBox: "0 0 28 8", "aria-hidden": "true" }, shape("polyline", { points: "0,4 28,4" }));
  const entry = ({ name, overall }, number) => element("li", {}, swatch(number), element("span", {}, `${name}: ${figureText(overall, scale)}`));
  return element("ul", { class: "legend" }, ...lines.map(entry));
}

/** Each line is {name, overall, periods}, whose figures are {value, n}. */
export function chart(title, periods, lines, scale) {
  const days = periods.map(dayOf);
  const heading = element("figcaption", {}, title);
  if (!lines.some(({ overall }) => overall.n)) return element("figure", { class: "card" }, heading, hint("No data in this period."));
  const rows = days.map((day, index) => [day, ...lines.map((line) => figureText(line.periods[index], scale))]);
  const asTable = element("details", {}, element("summary", {}, "As a table"), table(title, ["From", ...lines.map(({ name }) => name)], rows));
  return element("figure", { class: "card" }, heading, drawing(title, days, lines, scale), legend(lines, scale), asTable);
}
