// One measure against one axis, with a line for each value of another. The rest are chosen in lists.

const MEASURES = ["slowdown", "iteration_s",
  "busbw_gbs", "algbw_gbs", "tokens_per_s", "step_time_s", "time_us", "speedup",
  "mfu", "exposed_comm_s", "memory_gb", "tokens_per_s_per_device", "first_token_s", "token_time_s",
  "days", "cost", "goodput", "cost_per_million_tokens"];
const MOST_LINES = 16;

// What `measure` would be if the call of `row` took the time in its field `key`.
function atTime(row, measure, key) {
  if (!(row[key] > 0)) return null;
  if (measure === "time_us") return row[key];
  return measure.endsWith("_gbs") ? row[measure] * row.time_us / row[key] : null;
}

function listLines(rows, { x, lines, measure }) {
  const groups = [...groupBy(rows, (row) => (lines ? formatValue(lines, row[lines]) : "predicted"))]
    .slice(0, MOST_LINES);
  const pointsOf = (members, valueOf) => members
    .map((row) => ({ x: row[x], y: valueOf(row) ?? null, row }))
    .filter((point) => point.y !== null && point.x !== null)
    .sort((a, b) => (typeof a.x === "number" ? a.x - b.x : 0));
  const line = (name, data, shade, more = {}) => (
    { label: name, data, borderColor: shade, backgroundColor: shade, borderWidth: 2, clip: 6, ...more });
  const own = groups.map(([name, members], i) => (
    line(name, pointsOf(members, (row) => row[measure]), colour(i))));

  // A reference that all lines share is drawn once.
  const references = (name, key, style) => {
    const all = groups.map(([, members]) => pointsOf(members, (row) => atTime(row, measure, key)));
    const texts = all.map((points) => points.map((p) => `${p.x} ${p.y.toPrecision(6)}`).join());
    const drawn = all.map((_, i) => i).filter((i) => texts[i] && texts.indexOf(texts[i]) === i);
    const isShared = drawn.length === 1;
    return drawn.map((i) => line(isShared ? name : `${name}, ${groups[i][0]}`, all[i],
      isShared ? "#52606d" : colour(i), { borderWidth: 1.5, backgroundColor: "#fff", ...style }));
  };
  const bands = groups.flatMap(([, members], i) => {
    const [low, high] = ["time_low_us", "time_high_us"]
      .map((key) => pointsOf(members, (row) => atTime(row, measure, key)));
    return low.length > 0 ? band(low, high, colour(i)) : [];
  });
  return [...own,
    ...references("bound", "bound_us", { borderDash: [7, 4], pointRadius: 2 }),
    ...references("HCCL's default split", "hccl_default_us", { borderDash: [2, 3], pointRadius: 2 }),
    ...bands];
}

function plotLines(parent, rows, view) {
  const values = distinct(rows, view.x).filter((value) => value !== null);
  const areNumbers = values.every((value) => typeof value === "number");
  const datasets = listLines(rows, view);
  const isLogarithmic = view.measure === "time_us" && view.x === "bytes";
  const describe = ({ dataset, raw }) => (
    `${dataset.label ?? "end of the 80 % interval"}: ${formatNumber(raw.y)} ${raw.row.algo_used ?? raw.row.algo ?? ""}`);
  if (!areNumbers) datasets.forEach(({ data }) => data.forEach((p) => { p.x = String(p.x); }));
  return addChart(parent, 340, {
    type: "line",
    data: { datasets },
    options: {
      interaction: { mode: "nearest", intersect: false },
      scales: {
        x: areNumbers ? scaleOver(view.x, values)
          : titled(label(view.x), { type: "category", labels: values.map(String), offset: true }),
        y: titled(label(view.measure), isLogarithmic ? { type: "logarithmic" } : { min: 0 }),
      },
      plugins: {
        legend: { labels: { filter: isNoBand } },
        tooltip: { callbacks: { title: ([p]) => formatValue(view.x, p.raw.x), label: describe } },
      },
    },
  });
}

// A list for each of `keys`; returns the rows that have the chosen values.
function filterBy(controls, rows, keys, chosen, redraw) {
  for (const key of keys) {
    const values = distinct(rows, key);
    const usual = key === "bytes" ? values.at(-1) : values[0];
    const value = values.includes(chosen.get(key)) ? chosen.get(key) : usual;
    addSelect(controls, label(key), values.map((each) => formatValue(key, each)),
      values.indexOf(value), (i) => { chosen.set(key, values[i]); redraw(); });
    rows = rows.filter((row) => (row[key] ?? null) === value);
  }
  return rows;
}

function addExplorer(cards, rows, axes) {
  const measures = MEASURES.filter((key) => rows.some((row) => row[key] > 0));
  const x = axes.includes("bytes") ? "bytes"
    : axes.find((key) => typeof rows[0][key] === "number") ?? axes[0];
  const others = axes.filter((key) => key !== x);
  const view = { measure: measures[0], x, lines: others.includes("algo") ? "algo" : others[0] };
  const chosen = new Map();
  if (measures.length === 0 || axes.length === 0) return;
  const card = add(cards, "section", "card wide");
  let chart = null;

  function redraw() {
    chart?.destroy();
    card.replaceChildren();
    const title = `${label(view.measure).replace(/ \(.*/, "")} against ${label(view.x)}`;
    add(card, "h3", "", title[0].toUpperCase() + title.slice(1));
    const controls = add(card, "div", "controls");
    const offer = (name, field, keys) => keys.length > 1 && addSelect(controls, name, keys.map(label),
      keys.indexOf(view[field]), (i) => { view[field] = keys[i]; redraw(); });
    const rest = axes.filter((key) => key !== view.x);
    if (!rest.includes(view.lines)) view.lines = rest[0];
    offer("show", "measure", measures);
    offer("against", "x", axes);
    offer("a line for each", "lines", rest);
    const kept = filterBy(controls, rows, rest.filter((key) => key !== view.lines), chosen, redraw);
    if (view.lines && distinct(kept, view.lines).length > MOST_LINES) {
      add(card, "p", "", `Only the first ${MOST_LINES} lines are drawn.`);
    }
    chart = plotLines(card, kept, view);
    if (chart.data.datasets.some(({ isBand }) => isBand)) {
      add(card, "p", "", "A band is the 80 % interval for a real cluster.");
    }
  }
  redraw();
}

function addSweptHeatMap(cards, rows, axes) {
  const card = addCard(cards, "Split by loop, as swept", "", "wide");
  const body = add(card, "div");
  const chosen = new Map();
  const rest = axes.filter((key) => key !== "split" && key !== "loop");
  function redraw() {
    body.replaceChildren();
    addHeatMap(body, filterBy(add(body, "div", "controls"), rows, rest, chosen, redraw));
  }
  redraw();
}
