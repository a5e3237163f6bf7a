// The charts of a sweep's --draws and --mend.

const MOST_CURVES = 16;

// The key of the command's time, such as "time_us"; or undefined if the row sums up no trials.
const measureOfTrials = (row) => Object.keys(row).find((key) => key.startsWith("perfect_"))?.slice(8);

function nameOfTrials(rows, keys) {
  const varying = [...new Set(keys)].filter((key) => distinct(rows, key).length > 1);
  return (row) => varying.map((key) => `${label(key)} ${formatValue(key, row[key])}`).join(", ");
}

// A curve that ends below 100 % has draws in which the job is stopped.
function addDistribution(cards, rows, keys, measure) {
  const nameOf = nameOfTrials(rows, keys);
  const shown = rows.slice(0, MOST_CURVES);
  const isRelative = distinct(shown, `perfect_${measure}`).length > 1;
  const datasets = shown.map((row, i) => {
    const unit = isRelative ? row[`perfect_${measure}`] : 1;
    const times = row[`all_${measure}`].filter((time) => time !== null).sort((a, b) => a - b);
    const points = times.map((time, k) => ({ x: time / unit, y: 100 * (k + 1) / row.draws }));
    return {
      label: nameOf(row) || "draws", borderColor: colour(i), backgroundColor: colour(i), borderWidth: 2,
      stepped: true, pointRadius: 0, pointHitRadius: 4, showLine: true, clip: 6,
      data: points.length > 0 ? [{ x: points[0].x, y: 0 }, ...points] : [],
    };
  });
  const figure = (name) => formatValue(measure, rows[0][`${name}_${measure}`] ?? "a stopped job");
  const note = rows.length > MOST_CURVES ? `The first ${MOST_CURVES} of ${rows.length} rows.`
    : `${nameOf(rows[0]) || label(measure)}: the median is ${figure("median")}, and the 99th percentile `
      + `${figure("p99")}. A perfect cluster takes ${figure("perfect")}.`;
  addChart(addCard(cards, `The distribution over ${rows[0].draws} draws`, note, "wide"), 380, {
    type: "scatter",
    data: { datasets },
    options: {
      scales: {
        x: titled(isRelative ? "time over that of a perfect cluster" : label(measure)),
        y: titled("draws that are at least as fast (%)", { min: 0, max: 100 }),
      },
      plugins: { legend: { display: rows.length > 1 } },
    },
  });
}

function addMendings(cards, rows, keys) {
  const percent = (own, key) => own.map((row) => (row[key] === null ? null : 100 * (row[key] - 1)));
  for (const [name, own] of [...groupBy(rows, nameOfTrials(rows, keys))].slice(0, MOST_CURVES)) {
    addBars(addCard(cards, "What mending gains", name, "wide"), own.map((row) => row.mended), [
      ["faster with this mended", percent(own, "speedup")],
      ["slower than perfect with only this left", percent(own, "slowdown_alone")],
    ], "%");
  }
}

function addTrials(cards, rows, axes, measure) {
  const keys = [...axes, "job", "op", "bytes", "group"];
  if ("draws" in rows[0]) addDistribution(cards, rows, [...keys, "mended"], measure);
  addMendings(cards, rows.filter((row) => "speedup" in row), keys);
}
