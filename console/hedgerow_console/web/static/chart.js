// One uPlot chart with its legend and tooltip, redrawn from a plain description:
//   x, xTick(value), xSpace (between round names), heading(index), format(value), range(min, max), pick(index), marked (an index),
//   bands: [[upper line, lower line, colour]], marks: [[x, the change that was made there]],
//   lines: [{label, colour, values, shown (values for the tooltip), look, depth, unlisted}]
// A look is line, dashed, dots, area, bars or edge (of a band). Colours name CSS variables.

const AXIS_FONT = "11px system-ui, sans-serif";
const DOTTED_UP_TO = 12; // A line of so few points shows them, and one point is no line at all.

// Each line's values on top of those before it, ordered so that later ones paint over earlier.
function stacked(lines, look) {
  let below = null;
  const piled = lines.map((line) => {
    below = line.values.map((value, place) => (below?.[place] ?? 0) + (value ?? 0));
    return { ...line, look, shown: line.values, values: below };
  });
  return piled.reverse();
}

class Chart {
  constructor(height, label) {
    this.area = el(".plot", { role: "img", ariaLabel: label, style: { minHeight: `${height}px` } });
    this.legend = el("ul.legend");
    this.tip = el(".tip", { hidden: true });
    this.node = el(".chart", this.area, this.legend, this.tip);
    new ResizeObserver(() => this.fit()).observe(this.area);
    this.restyle = () => this.plot && this.build();
  }

  draw(spec) {
    this.spec = spec;
    const shape = JSON.stringify([spec.lines.map((line) => [line.look, line.colour]), spec.bands]);
    const listed = this.listed().map((line) =>
      el("li", swatch(line.colour, line.look, line.depth), nameOf(line.label)),
    );
    const title = spec.marks?.map(([, what]) => what).join("\n");
    refill(
      this.legend,
      listed,
      title && el("li.marks", { title }, swatch("warn", "mark"), "change"),
    );
    if (this.plot && shape === this.shape) this.plot.setData(this.data());
    else this.build();
    this.shape = shape;
  }

  destroy() {
    removeEventListener("themechange", this.restyle);
    this.plot?.destroy();
    this.plot = null;
  }

  listed() {
    const lines = this.spec.lines.filter((line) => !line.unlisted);
    return lines.some((line) => line.look === "area" || line.look === "bars")
      ? lines.reverse()
      : lines;
  }

  data() {
    return [this.spec.x, ...this.spec.lines.map((line) => line.values)];
  }

  fit() {
    const { width, height } = this.size();
    if (this.plot && (width !== this.plot.width || height !== this.plot.height))
      this.plot.setSize({ width, height });
  }

  size() {
    return { width: this.area.clientWidth || 300, height: this.area.clientHeight || 200 };
  }

  build() {
    this.destroy();
    addEventListener("themechange", this.restyle);
    const axis = { font: AXIS_FONT, stroke: colourOf("muted"), ticks: { show: false }, gap: 6 };
    const options = {
      ...this.size(),
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
      scales: {
        x: { time: false, range: (_, min, max) => this.spec.xRange ?? [min, max] },
        y: { range: (_, min, max) => this.spec.range(min ?? 0, max ?? 1) },
      },
      axes: [
        {
          ...axis,
          size: 26,
          grid: { show: false },
          space: 64,
          splits: this.spec.xSpace && ((plot) => this.evenSplits(plot)),
          incrs: [...Array(13).keys()].flatMap((power) =>
            [1, 2, 5].map((step) => step * 10 ** power),
          ),
          values: (plot, splits) => splits.map((value) => this.xLabel(plot, value)),
        },
        {
          ...axis,
          grid: { stroke: colourOf("grid"), width: 1 },
          space: 36,
          values: (_, splits) => (this.spec.yTick ? splits.map(this.spec.yTick) : ticks(splits)),
          size: (_, labels) => 12 + 7 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
        },
      ],
      series: [{}, ...this.spec.lines.map((line) => this.styled(line))],
      bands: (this.spec.bands ?? []).map(([upper, lower, colour]) => ({
        series: [upper + 1, lower + 1],
        fill: colourOf(colour),
      })),
      hooks: {
        drawAxes: [(plot) => this.underlay(plot)],
        draw: [(plot) => this.drawMarks(plot)],
        setCursor: [(plot) => this.hover(plot)],
      },
    };
    const plot = (this.plot = new uPlot(options, this.data(), this.area));
    plot.over.classList.toggle("pickable", Boolean(this.spec.pick));
    plot.over.onclick = (event) => this.spec.pick?.(plot.posToIdx(event.offsetX));
  }

  // For rounds, whose names are long and whose places mean nothing: as many as fit.
  evenSplits(plot) {
    const { x, xSpace } = this.spec;
    const stride = Math.ceil(
      x.length / Math.max(1, Math.floor(plot.bbox.width / devicePixelRatio / xSpace)),
    );
    return x.filter((place) => place % stride === Math.floor(stride / 2));
  }

  // A label that the edge would cut off is left out.
  xLabel(plot, value) {
    const label = (this.spec.xTick ?? tick)(value);
    const [{ min, max }, width] = [plot.scales.x, plot.bbox.width / devicePixelRatio];
    const left = ((value - min) / (max - min)) * width;
    return 3.3 * label.length > Math.min(left + 34, width - left + 14) ? "" : label;
  }

  styled({ look = "line", colour }) {
    const paint = colourOf(colour);
    const bare = { show: false };
    const few = { show: () => this.spec.x.length <= DOTTED_UP_TO, size: 5, fill: paint };
    const size = this.spec.x.length > 300 ? 3 : 5;
    return {
      line: { stroke: paint, width: 1.75, points: few },
      dashed: { stroke: paint, width: 1.5, dash: [6, 5], points: bare },
      edge: { stroke: "transparent", width: 0.01, points: bare },
      area: { stroke: paint, width: 0, fill: paint, points: bare },
      bars: { width: 0, fill: paint, points: bare, paths: uPlot.paths.bars({ size: [0.86, 48] }) },
      dots: {
        stroke: paint,
        paths: () => null,
        points: { show: true, size, fill: paint, width: 0 },
      },
    }[look];
  }

  // The zero line, and a stripe behind the round that is picked.
  underlay(plot) {
    const { ctx, bbox } = plot;
    ctx.save();
    if (this.spec.zeroLine) {
      ctx.fillStyle = colourOf("muted");
      ctx.fillRect(bbox.left, Math.round(plot.valToPos(0, "y", true)), bbox.width, 1);
    }
    if (this.spec.marked >= 0) {
      const middle = plot.valToPos(this.spec.marked, "x", true);
      const width = Math.min(
        Math.max(bbox.width / this.spec.x.length + 2, 6),
        56 * devicePixelRatio,
      );
      ctx.fillStyle = colourOf("picked");
      ctx.fillRect(middle - width / 2, 0, width, bbox.top + bbox.height + 4 * devicePixelRatio);
    }
    ctx.restore();
  }

  drawMarks(plot) {
    const { ctx, bbox } = plot;
    const [width, dash] = [2 * devicePixelRatio, 4 * devicePixelRatio];
    ctx.save();
    for (const [x] of this.spec.marks ?? []) {
      const left = Math.round(plot.valToPos(x, "x", true) - width / 2);
      ctx.fillStyle = colourOf("card");
      ctx.fillRect(left, bbox.top, width, bbox.height);
      ctx.fillStyle = colourOf("warn");
      for (let down = 0; down < bbox.height; down += 2 * dash)
        ctx.fillRect(left, bbox.top + down, width, dash);
    }
    ctx.restore();
  }

  hover(plot) {
    const { idx: place, left } = plot.cursor;
    this.tip.hidden = !known(place) || left < 0 || place >= this.spec.x.length;
    if (this.tip.hidden) return;
    const rows = this.listed().map((line) => {
      const value = (line.shown ?? line.values)[place];
      const text = typeof value === "string" ? value : (this.spec.format ?? number)(value);
      return el(
        "li",
        swatch(line.colour, line.look, line.depth),
        nameOf(line.label),
        el("b", text),
      );
    });
    // The marks that are nearest to this point, or within a few pixels of the pointer.
    const changes = (this.spec.marks ?? [])
      .filter(([x]) => plot.valToIdx(x) === place || Math.abs(plot.valToPos(x, "x") - left) < 6)
      .map(([, what]) => el("p.change", capital(what)));
    fill(this.tip, el("p", this.spec.heading(place)), el("ul", rows), changes.slice(-5));
    const x = plot.over.offsetLeft + left;
    const beside = x > this.node.clientWidth / 2 ? x - this.tip.offsetWidth - 14 : x + 14;
    this.tip.style.left = `${Math.max(0, Math.min(beside, this.node.clientWidth - this.tip.offsetWidth))}px`;
  }
}

function padded(min, max) {
  const margin = 0.06 * (max - min) || 0.05 * Math.abs(max) || 1;
  return [min - margin, max + margin];
}

const paddedFromZero = (min, max) => padded(Math.min(min, 0), Math.max(max, 0));

// Shows a chart in a card, or in its place a message.
function showChart(panel, chart, spec, message) {
  if (!spec) return refill(panel.body, empty(message));
  if (chart.node.parentNode !== panel.body) fill(panel.body, chart.node);
  chart.draw(spec);
}
