// The sections of a report, from its data.

const CALL_FIELDS = ["op", "bytes", "ranks", "group", "algo", "algo_used", "split", "loop_bytes",
  "time_us", "time_low_us", "time_high_us", "busbw_gbs", "bound_us", "speedup", "gain", "correct",
  "job", "alone_s", "iteration_s", "worst_s", "slowdown"];
const LAYOUT = ["tp", "cp", "pp", "vpp", "dp", "ep", "zero", "micro_batch"];
const STEP_FIELDS = ["model", "nodes", ...LAYOUT, "recompute", "step_time_s", "tokens_per_s", "mfu",
  "memory_gb", "fits", "limiting_link", "goodput", "days", "energy_kwh", "cost", "on_front"];
const SERVING_FIELDS = ["model", "devices", "tp", "pp", "dp", "ep", "batch", "first_token_s", "token_time_s",
  "tokens_per_s", "tokens_per_s_per_device", "prefill_instances", "kv_gb", "memory_gb", "fits",
  "cost_per_million_tokens"];
const TRACKS = ["send", "recv", "local"];
const MOST_LANES = 40;

// A part that could not be had is the reason why, as text.
function addPart(cards, title, part, draw, className) {
  const isMissing = typeof part === "string";
  const card = addCard(cards, title, isMissing ? `Left out: ${part.split("; ")[0]}.` : "", className);
  if (!isMissing) draw(card, part);
}

function drawHeat(card, rows) {
  const how = rows.some((row) => row.is_approximate) ? ", with approximate folding" : "";
  card.firstChild.append(`: ${rows[0].algo}${how}`);
  addHeatMap(card, rows);
}

function drawLinks(card, explanation) {
  const { link_classes: classes, busiest_links: [busiest] } = explanation;
  add(card, "p", "", busiest ? `The busiest is ${busiest.name}.` : "No link carries anything.");
  if (explanation.ranks_for_each_simulated > 1) {
    add(card, "p", "", `Each link here stands for ${explanation.ranks_for_each_simulated} like it.`);
  }
  addBars(card, classes.map((row) => `${row.class} (${row.links})`), [
    ["busiest link", classes.map((row) => row.max_busy_percent)],
    ["mean of those used", classes.map((row) => row.mean_busy_percent)],
  ], "share of the call that the link is needed for (%)", { max: 100 });
  const causes = Object.entries(explanation)
    .filter(([key, time]) => /^path_.*_us$/.test(key) && time > 0)
    .sort((a, b) => b[1] - a[1]);
  add(card, "p", "", `The critical path: ${causes.map(
    ([key, time]) => `${key.slice(5, -3)} ${formatNumber(time, 3)} µs`).join(", ") || "empty"}.`);
}

function drawTimeline(card, slices) {
  const devices = distinct(slices, "device");
  const controls = add(card, "div", "controls");
  const body = add(card, "div");
  let chart = null;
  function show(index) {
    const own = slices.filter((slice) => slice.device === devices[index])
      .sort((a, b) => a.start_us - b.start_us);
    const lanes = distinct(own, "name").slice(0, MOST_LANES);
    const datasets = TRACKS.map((track, i) => ({
      label: track, backgroundColor: colour(i), grouped: false, minBarLength: 1, borderSkipped: false,
      data: own.filter((slice) => slice.track === track && lanes.includes(slice.name))
        .map((slice) => ({ x: [slice.start_us, slice.end_us], y: slice.name })),
    }));
    chart?.destroy();
    body.replaceChildren();
    chart = addChart(body, 100 + 18 * lanes.length, {
      type: "bar",
      data: { labels: lanes, datasets },
      options: {
        indexAxis: "y",
        scales: { x: titled(label("time_us"), { min: 0 }), y: { ticks: { autoSkip: false } } },
      },
    });
  }
  addSelect(controls, "device", devices.map(String), 0, show);
  show(0);
}

function addDetail(main, detail) {
  const cards = addCards(main, `A closer look: ${detail.call}, by ${detail.algo}`);
  addPart(cards, "Split by loop", detail.heat, drawHeat);
  addPart(cards, "Link use", detail.explanation, drawLinks);
  addPart(cards, "Timeline", detail.timeline, drawTimeline, "wide");
}

function addMeasured(main, rows) {
  const errorOf = (row) => 100 * (row.time_us / row.measured_us - 1);
  const errors = rows.map((row) => Math.abs(errorOf(row)));
  const mean = errors.reduce((a, b) => a + b) / errors.length;
  const groups = [...groupBy(rows, (row) => (
    `${row.op}, ${row.nodes} × ${row.devices_per_node}${row.algo ? `, ${row.algo}` : ""}`))];
  const series = (valueOf, more) => groups.map(([name, members], i) => ({
    label: name, borderColor: colour(i), backgroundColor: colour(i), borderWidth: 2, clip: 6, ...more,
    data: members.map((row) => ({ x: row.bytes, y: valueOf(row) })),
  }));
  const plot = (card, datasets, y) => addChart(card, 320, {
    type: "line",
    data: { datasets },
    options: {
      scales: { x: scaleOver("bytes", distinct(rows, "bytes")), y },
      plugins: { legend: { labels: { filter: (item) => item.datasetIndex < groups.length } } },
    },
  });
  const bands = groups.flatMap(([, members], i) => band(...["time_low_us", "time_high_us"]
    .map((key) => members.map((row) => ({ x: row.bytes, y: row[key] }))), colour(i)));
  const cards = addCards(main, "Predicted against measured");
  plot(addCard(cards, "Time", "Lines are predicted, with their 80 % band. Dots are measured."),
    [...series((row) => row.time_us, { pointRadius: 0 }),
      ...series((row) => row.measured_us, { showLine: false }), ...bands],
    titled(label("time_us"), { type: "logarithmic" }));
  plot(addCard(cards, "Error", `Over ${rows.length} measurements it is ${mean.toFixed(1)} % on `
    + `average, and ${most(errors).toFixed(1)} % at most.`),
  series(errorOf), titled("predicted over measured (%)"));
}

function addPipeline(cards, best, passes) {
  const shown = distinct(passes, "micro_batch").length;
  const card = addCard(cards, "The pipeline", `${best.schedule}, with ${shown} of the first layout's `
    + `${best.micro_batches} micro-batches, and without the calls between stages and replicas. `
    + "Every other chunk of a stage is paler.", "wide");
  const lane = (stage) => `stage ${stage}`;
  const isPale = ({ chunk }) => Math.floor(chunk / (best.schedule === "dualpipe" ? best.pp / 2 : best.pp)) % 2;
  const datasets = [...groupBy(passes, (pass) => pass.kind)].map(([kind, own], i) => ({
    label: kind, grouped: false, borderSkipped: false, borderWidth: shown <= 32 ? 0.5 : 0, borderColor: "white",
    barPercentage: 1, backgroundColor: ({ raw }) => colour(i) + (raw && isPale(raw.pass) ? "90" : ""),
    data: own.map((pass) => ({ x: [pass.start_s, pass.end_s], y: lane(pass.stage), pass })),
  }));
  const describe = ({ raw: { pass } }) => `${pass.kind}: micro-batch ${pass.micro_batch}, chunk ${pass.chunk}`;
  addChart(card, 100 + 20 * best.pp, {
    type: "bar",
    data: { labels: Array.from({ length: best.pp }, (_, stage) => lane(stage)), datasets },
    options: {
      indexAxis: "y",
      scales: { x: titled("seconds", { min: 0 }) },
      plugins: { tooltip: { callbacks: { label: describe } } },
    },
  });
}

function addLayouts(cards, rows, passes) {
  const names = rows.map((row) => LAYOUT.filter((key) => row[key] > 1 || key === "zero")
    .map((key) => `${key} ${row[key]}`).join(", ") + (row.recompute === "none" ? "" : `, ${row.recompute} recompute`));
  const series = (keys, nameOf) => keys.filter((key) => rows.some((row) => row[key] > 0))
    .map((key) => [nameOf(key), rows.map((row) => row[key])]);
  const exposed = Object.keys(rows[0]).filter((key) => key.endsWith("_exposed_s"));
  const [best] = rows;
  addBars(addCard(cards, "Where a step's time goes", `${best.model} on ${best.devices} devices: `
    + `${formatNumber(best.step_time_s)} s a step, ${formatNumber(best.tokens_per_s)} tokens a second.`,
  "wide"), names, series(["compute_s", "bubble_s", ...exposed],
    (key) => key.slice(0, -2).replace(/(.*)_exposed/, "exposed $1")), "seconds", { stacked: true });
  if (passes?.length > 0) addPipeline(cards, best, passes);
  addBars(addCard(cards, "Memory of a device", "", "wide"), names,
    series(["weights_gb", "gradients_gb", "optimizer_gb", "activations_gb"], (key) => key.slice(0, -3)),
    "GB", { stacked: true });
  const list = add(addCard(cards, "Approximations", "", "wide"), "ul");
  best.approximations.forEach((text) => add(list, "li", "", text));
}

// A step's error moves days and cost together, so an interval is a slanted line.
function addFront(cards, rows) {
  const pointOf = (row) => ({ x: row.days, y: row.cost, row });
  const clusters = [...groupBy(rows, (row) => row.cluster)];
  const dots = clusters.map(([name, own], i) => (
    { label: name, data: own.map(pointOf), backgroundColor: colour(i), pointRadius: 5 }));
  const front = { label: "front", data: rows.filter((row) => row.on_front).map(pointOf), showLine: true,
    borderColor: "#52606d", backgroundColor: "#fff", borderWidth: 1.5, pointRadius: 8 };
  const intervals = clusters.flatMap(([, own], i) => own.map((row) => ({
    isBand: true, showLine: true, borderColor: `${colour(i)}40`, pointRadius: 0, pointHitRadius: 0,
    data: [{ x: row.days_low, y: row.cost_low, row }, { x: row.days_high, y: row.cost_high, row }],
  })));
  const describe = ({ raw: { row } }) => `${row.cluster}, ${row.devices} devices: `
    + `${formatNumber(row.days, 3)} days, ${formatNumber(row.cost)}`;
  addChart(addCard(cards, "Cost against time", "Each dot is a cluster at one size, with its 80 % interval. "
    + "Nothing is both quicker and cheaper than a dot on the front.", "wide"), 420, {
    type: "scatter",
    data: { datasets: [...dots, front, ...intervals] },
    options: {
      scales: { x: titled("days", { type: "logarithmic" }), y: titled("cost") },
      plugins: { legend: { labels: { filter: isNoBand } }, tooltip: { callbacks: { label: describe } } },
    },
  });
}

function addInstances(cards, rows) {
  const names = rows.map((row) => ["tp", "pp", "dp", "ep", "batch"].filter((key) => row[key] > 1 || key === "tp")
    .map((key) => `${key} ${row[key]}`).join(", "));
  const series = (...keys) => keys.map((key) => [key.replace(/_gb$/, ""), rows.map((row) => row[key])]);
  for (const key of ["tokens_per_s_per_device", "token_time_s"]) {
    addBars(addCard(cards, key === "token_time_s" ? "Latency" : "Throughput"), names, series(key), label(key));
  }
  addBars(addCard(cards, "Memory of a device", "", "wide"), names,
    series("weights_gb", "kv_gb", "activations_gb", "reserved_gb"), "GB", { stacked: true });
}

// Beside a sweep's own axes, a command may give several rows a point.
function addCurves(cards, rows, swept = []) {
  const points = groupBy(rows, (row) => JSON.stringify(swept.map((key) => row[key])));
  const varies = (key) => [...points.values()].some((members) => distinct(members, key).length > 1);
  const axes = [...new Set([...swept, ...["bytes", "op", "group", "job"].filter(varies)])];
  if ("tokens_per_s" in rows[0]) rows = [...points.values()].map(([best]) => best);
  addExplorer(cards, rows, axes.length === 0 && "bytes" in rows[0] ? ["bytes"] : axes);
  if (swept.includes("split") && swept.includes("loop") && "time_us" in rows[0]) {
    addSweptHeatMap(cards, rows, axes);
  }
}

function addReport(main, data) {
  const rows = data.output.results;
  const good = rows.filter((row) => !row.error);
  document.title = data.cluster && !data.axes ? `${data.title} on ${data.cluster}` : data.title;
  add(main, "h1", "", document.title);
  add(add(main, "p"), "code", "", data.command);
  if (good.length < rows.length) {
    add(main, "p", "", `${rows.length - good.length} of ${rows.length} points failed; see the table.`);
  }
  const measure = good.length > 0 && measureOfTrials(good[0]);
  if (measure) addTrials(addCards(main), good, data.axes, measure);
  else if (data.calls) addLayouts(addCards(main), rows, data.passes);
  else if (!data.axes && "on_front" in rows[0]) addFront(addCards(main), rows);
  else if (!data.axes && "token_time_s" in rows[0]) addInstances(addCards(main), rows);
  else if (good.length > 0) addCurves(addCards(main), good, data.axes);
  if (data.calls?.length > 0) {
    const cards = addCards(main, "The first layout's calls, each on its own");
    addCurves(cards, data.calls.map((row) => (
      { ...row, op: row.group ? `${row.op} in ${row.group}` : row.op, group: null })));
    addTable(cards, "Calls", data.calls, CALL_FIELDS);
  }
  if (data.measured) addMeasured(main, data.measured);
  if (data.axes && data.details) {
    add(main, "h2", "", "The point with the highest bus bandwidth");
    add(add(main, "p"), "code", "", data.point);
  }
  data.details?.forEach((detail) => addDetail(main, detail));

  const cards = addCards(main, "Details");
  const has = (key) => rows.some((row) => key in row);
  const fields = measure ? Object.keys(good[0]).filter((key) => !/^(all_|approximations)/.test(key))
    : has("on_front") ? ["cluster", "devices", ...STEP_FIELDS]
    : has("step_time_s") ? STEP_FIELDS : has("token_time_s") ? SERVING_FIELDS : CALL_FIELDS;
  addTable(cards, "Results", rows, [...data.axes ?? [], ...fields, "error"]);
  if (data.picture) {
    const image = add(addCard(cards, "Cluster", "", "wide"), "img");
    image.alt = data.cluster;
    image.src = `data:image/svg+xml,${encodeURIComponent(data.picture)}`;
  }
  add(main, "p", "", `Predicted by tutti ${data.version}. Charts by Chart.js.`);
}

addReport(document.querySelector("main"), JSON.parse(document.getElementById("data").textContent));
