// Building blocks. Data reaches the page only as text nodes or on a canvas, never as markup.
"use strict";

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a",
  "#8c6d31"];
const SIZES = ["bytes", "bytes_used", "loop", "loop_bytes", "buffer"];
const LABELS = new Map(Object.entries({
  bytes: "size", time_us: "time (µs)", bound_us: "bound (µs)", busbw_gbs: "bus bandwidth (GB/s)",
  algbw_gbs: "algorithm bandwidth (GB/s)", step_time_s: "step (s)", tokens_per_s: "tokens a second",
  memory_gb: "memory (GB)", exposed_comm_s: "exposed communication (s)", loop_bytes: "loop",
  time_low_us: "80 % from (µs)", time_high_us: "80 % to (µs)", first_token_s: "first token (s)",
  token_time_s: "a token (s)", tokens_per_s_per_device: "tokens a second and device", kv_gb: "KV cache (GB)",
}));
const SHOWN_ROWS = 500;

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.labels.boxWidth = 18;

const colour = (index) => COLOURS[index % COLOURS.length];
const label = (key) => LABELS.get(key) ?? key;
const distinct = (rows, key) => [...new Set(rows.map((row) => row[key] ?? null))];
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

function groupBy(rows, nameOf) {
  const groups = new Map();
  for (const row of rows) {
    if (!groups.has(nameOf(row))) groups.set(nameOf(row), []);
    groups.get(nameOf(row)).push(row);
  }
  return groups;
}

function formatNumber(value, digits = 4) {
  const rounded = Math.abs(value) >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits);
  return rounded.toLocaleString("en", { maximumSignificantDigits: 15 });
}

function formatSize(bytes) {
  const base = bytes % 1000 === 0 && bytes % 1024 !== 0 || bytes % 1e6 === 0 ? 1000 : 1024;
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / Math.log2(base) + 1e-9), 5);
  const unit = power === 0 ? "B" : "KMGTP"[power - 1] + (base === 1024 ? "iB" : "B");
  return `${formatNumber(bytes / base ** power, 3)} ${unit}`;
}

function formatValue(key, value) {
  if (value === null || value === undefined) return "–";
  if (typeof value !== "number") return String(value);
  return SIZES.includes(key) ? formatSize(value) : formatNumber(value);
}

function add(parent, tag, className = "", text = "") {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.textContent = text;
  return parent.appendChild(element);
}

function addCards(parent, heading) {
  if (heading) add(parent, "h2", "", heading);
  return add(parent, "div", "cards");
}

function addCard(cards, title, note, className = "") {
  const card = add(cards, "section", `card ${className}`);
  add(card, "h3", "", title);
  if (note) add(card, "p", "", note);
  return card;
}

function addChart(parent, height, config) {
  const plot = add(parent, "div", "plot");
  plot.style.height = `${height}px`;
  return new Chart(add(plot, "canvas"), config);
}

// Two datasets with no line, and the area between them shaded. Legends leave them out.
function band(low, high, shade) {
  const edge = { isBand: true, borderWidth: 0, pointRadius: 0, pointHitRadius: 0, order: 1 };
  return [{ ...edge, data: low }, { ...edge, data: high, fill: "-1", backgroundColor: `${shade}26` }];
}

const isNoBand = (item, data) => !data.datasets[item.datasetIndex].isBand;

function addSelect(parent, name, texts, chosen, onChange) {
  const select = add(add(parent, "label", "", name), "select");
  texts.forEach((text) => add(select, "option", "", text));
  select.selectedIndex = chosen;
  select.onchange = () => onChange(select.selectedIndex);
}

const titled = (text, more = {}) => ({ title: { display: true, text }, ...more });

// A numeric axis with a tick at each of `values`; logarithmic if they span a wide range.
function scaleOver(key, values) {
  const sorted = [...values].sort((a, b) => a - b);
  const isWide = sorted[0] > 0 && sorted.at(-1) >= 8 * sorted[0];
  return titled(label(key), {
    type: isWide ? "logarithmic" : "linear",
    ...(sorted.length > 1 ? { min: sorted[0], max: sorted.at(-1) } : {}),
    afterBuildTicks: (scale) => { scale.ticks = sorted.map((value) => ({ value })); },
    ticks: { callback: (value) => formatValue(key, value), maxRotation: 0, autoSkipPadding: 12 },
  });
}

// Horizontal bars, one for each of `names`. A series is [its name, its values].
function addBars(parent, names, series, unit, { stacked = false, max } = {}) {
  const datasets = series.map(([name, data], i) => (
    { label: name, data, backgroundColor: colour(i), maxBarThickness: 26 }));
  addChart(parent, 90 + 22 * names.length * (stacked ? 1.5 : series.length), {
    type: "bar",
    data: { labels: names, datasets },
    options: {
      indexAxis: "y",
      scales: { x: titled(unit, { stacked, max }), y: { stacked, ticks: { autoSkip: false } } },
      plugins: { legend: { display: series.length > 1 } },
    },
  });
}

// The nearer a cell's time is to the least, the darker it is.
function addHeatMap(parent, rows) {
  const splits = distinct(rows, "split");
  const best = least(rows.map((row) => row.time_us ?? Infinity));
  const gaps = rows.every((row) => row.time_us !== null) ? "" : " A dash was refused or too slow.";
  const [scale, unit] = best >= 1000 ? [1000, "ms"] : [1, "µs"];
  add(parent, "p", "", `Time in ${unit}. Darker is faster, and the best is framed.${gaps}`);
  const table = add(add(parent, "div", "scroll"), "table", "heat");
  const head = add(table, "tr");
  ["loop \\ split", ...splits].forEach((text) => add(head, "th", "", text));
  for (const [loop, cells] of groupBy(rows, (row) => row.loop)) {
    const line = add(table, "tr");
    add(line, "th", "", formatValue("loop", loop));
    for (const split of splits) {
      const time = cells.find((row) => row.split === split)?.time_us ?? null;
      const heat = time === null ? 0 : time === best ? 1 : (best / time) ** 2;
      const text = time === null ? "–" : formatNumber(time / scale, 3);
      const cell = add(line, "td", time === best ? "best" : "", text);
      cell.style.background = `hsl(203 75% ${97 - 62 * heat}%)`;
      cell.style.color = heat > 0.7 ? "#fff" : "";
    }
  }
}

function addTable(cards, title, rows, keys) {
  const shown = [...new Set(keys)].filter((key) => rows.some((row) => (row[key] ?? null) !== null));
  const note = rows.length > SHOWN_ROWS ? `The first ${SHOWN_ROWS} of ${rows.length} rows.` : "";
  const table = add(add(addCard(cards, title, note, "wide"), "div", "scroll"), "table", "rows");
  const kinds = shown.map((key) => (rows.some((row) => typeof row[key] === "number") ? "number" : ""));
  const head = add(table, "tr");
  shown.forEach((key, i) => add(head, "th", kinds[i], label(key)));
  for (const row of rows.slice(0, SHOWN_ROWS)) {
    const line = add(table, "tr");
    shown.forEach((key, i) => add(line, "td", kinds[i], formatValue(key, row[key])));
  }
}
