// Builds the page from the JSON in #data. Names come from the model file, so they only ever reach
// the document as text nodes.
'use strict';

const report = JSON.parse(document.getElementById('data').textContent);
const layers = (report.layers ?? []).map(
    (layer, index) => ({...layer, index, histogram: report.histograms[index]}));

const RUINED_DB = 10;
const WEAK_DB = 20;
// Layers that only copy have no error. The plot draws all above this at its top.
const PLOT_CEILING_DB = 60;

// Elements and numbers

const find = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(find('#plot').namespaceURI, tag), attributes, children);
}

const fixed = (value, digits) => (value === null ? '' : value.toFixed(digits));
const brief = (value) => (value === null ? '' : String(Number(value.toPrecision(4))));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
const rangeText = (range) => (range ? `${brief(range.min)} to ${brief(range.max)}` : 'no values');

function percent(value) {
  if (value === null) return '';
  if (value === 0 || value === 100) return `${value}%`;
  if (value < 0.05) return '<0.1%';
  return value >= 99.95 ? '>99.9%' : `${value.toFixed(1)}%`;
}

function byteCount(bytes) {
  if (bytes < 1024) return counted(bytes, 'byte');
  return bytes < 2 ** 20 ? `${fixed(bytes / 1024, 1)} KiB` : `${fixed(bytes / 2 ** 20, 2)} MiB`;
}

const numberCell = (text, tone = '') => html('td', {class: `number ${tone}`}, text);

function decibelCell(value) {
  const tone = value === null || value >= WEAK_DB ? '' : value < RUINED_DB ? 'bad' : 'doubtful';
  return numberCell(fixed(value, 1), tone);
}

// The verdict and the figures

function verdictTone() {
  if (!report.passed) return 'bad';
  if (report.warnings.length > 0 || !report.comparison) return 'doubtful';
  if (report.comparison.on_generated_inputs) return 'doubtful';
  return 'good';
}

function showVerdict() {
  find('#files').append(`${report.reference.path} \u2192 ${report.candidate.path}`);
  find('#verdict').className = verdictTone();
  find('#headline').append(report.verdict);
  const add = (tone, label, text) =>
      find('#findings').append(html('li', {}, html('b', {class: tone}, label), ' ', text));
  report.glance.forEach(([label, text], i) => add('muted', label === report.glance[i - 1]?.[0] ? '' : label, text));
  for (const gate of report.gates) {
    add(gate.passed ? 'good' : 'bad', `${gate.passed ? 'Passed' : 'Failed'} ${gate.option}`,
        gate.message);
  }
  for (const warning of report.warnings) add('doubtful', 'Warning', warning);
}

function showFigures() {
  const add = (label, value, detail) => find('#figures').append(html(
      'div', {}, html('span', {class: 'muted'}, label), html('b', {}, value),
      html('span', {class: 'muted'}, detail)));
  add('Size', byteCount(report.candidate.bytes), `from ${byteCount(report.reference.bytes)}`);

  const [most, ...others] = Object.entries(report.operator_counts)
                                .filter(([precision, count]) => count && precision !== 'untouched')
                                .sort((a, b) => b[1] - a[1])
                                .map(([precision, count]) => `${count} ${precision}`);
  add('Operators', most ?? 'none', others.join(', ') || 'and no others');
  if (!report.comparison) return;

  const {outputs, samples, on_calibration_data: onCalibrationData, held_out: heldOut} = report.comparison;
  const kind = report.comparison.on_generated_inputs ? 'generated input' :
      heldOut ? 'held-out sample' : onCalibrationData ? 'calibration sample' : 'sample';
  const decibels = outputs.flatMap((output) => [output, ...output.parts])
                       .map((item) => item.sqnr_db)
                       .filter((value) => value !== null);
  if (decibels.length > 0) {
    add(decibels.length > 1 ? 'Lowest output SQNR' : 'Output SQNR',
        `${fixed(decibels.reduce((a, b) => Math.min(a, b)), 1)} dB`,
        `on ${counted(samples, kind)}`);
  }
  for (const {label, reference, candidate, detail} of report.metric_cards ?? []) {
    add(label, `${reference} \u2192 ${candidate}`, detail);
  }
}

// Accuracy against time, so the best candidates lie at the upper left.
function showCandidates() {
  const candidates = report.conversion?.candidates ?? [];
  find('#candidates-section').hidden = candidates.length === 0;
  const slowest = Math.max(1, ...candidates.map((each) => each.time_ratio));
  const x = (ratio) => 50 + 400 * ratio / slowest;
  const y = (decibels) => 190 - 175 * Math.min(Math.max(decibels, 0), PLOT_CEILING_DB) / PLOT_CEILING_DB;
  const label = (left, top, text, anchor = 'start') =>
      svg('text', {x: left, y: top + 4, 'text-anchor': anchor, fill: 'currentColor', 'font-size': 12}, text);
  const plot = find('#candidates');
  plot.append(svg('path', {d: `M${x(0)} ${y(PLOT_CEILING_DB)}V${y(0)}H${x(slowest)}`, fill: 'none', stroke: 'currentColor'}),
              label(x(0), 205, '0', 'middle'), label(x(1), 205, "float's time", 'middle'));
  for (const decibels of [0, 20, 40, 60]) plot.append(label(44, y(decibels), `${decibels} dB`, 'end'));
  for (const each of candidates) {
    const [cx, cy] = [x(each.time_ratio), y(each.sqnr_db)];
    plot.append(svg('circle', {cx, cy, r: each.chosen ? 7 : 4, stroke: 'currentColor', fill: each.meets_goal ? 'currentColor' : 'none'}),
                label(cx + 10, cy, `${each.mode}, ${byteCount(each.bytes)}${each.chosen ? ', chosen' : ''}`));
  }
}

const endName = (end) => (end.signature ? `${end.signature}: ${end.name}` : end.name);

function showOutputs() {
  find('#outputs-section').hidden = !report.comparison?.outputs.length;
  for (const output of report.comparison?.outputs ?? []) {
    find('#outputs tbody').append(html(
        'tr', {}, html('td', {}, endName(output)), decibelCell(output.sqnr_db),
        numberCell(fixed(output.cosine, 4)), numberCell(brief(output.max_error)),
        numberCell(percent(output.agreement_percent))));
    for (const part of output.parts) {
      find('#outputs tbody').append(html(
          'tr', {class: 'part'}, html('td', {}, `part ${part.name}`), decibelCell(part.sqnr_db),
          html('td', {colspan: 3})));
    }
  }
}

function showOperators() {
  find('#operators-section').hidden = report.operators.length === 0;
  for (const {type, name, precision, reason} of report.operators) {
    const cells = [type, name, precision, reason || 'not known: the model was only verified'];
    find('#operators tbody').append(html('tr', {}, ...cells.map((text) => html('td', {}, text))));
  }
}

function showDetails() {
  const methods = report.conversion?.methods ?? [];
  const lines = [
    ...report.data,
    ...(report.metric_lines ?? []),
    ...(report.comparison?.inputs ?? [])
        .map((input) => `fed to ${endName(input)}: ${rangeText(input.range)}`),
    ...(methods.length > 0 ? [`methods: ${methods.join(', ')}`] : []),
    ...report.notes,
  ];
  if (report.unmatched > 0) {
    lines.push(`${counted(report.unmatched, 'tensor')} of the quantized model could not be ` +
               'matched with one of the float model');
  }
  const rescaled = layers.filter((layer) => layer.rescaled).length;
  if (rescaled > 0) {
    lines.push(`${counted(rescaled, 'layer')} with equalized channels, measured after allowing ` +
               'for their scales');
  }
  find('#details-section').hidden = lines.length === 0;
  for (const line of lines) find('#details').append(html('li', {}, line));
}

// The samples that changed most

const fromBase64 = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));

// Steps of the golden angle keep the hues of neighbouring classes apart.
function classColor(label) {
  const hue = label * 2.39996;
  return [0, 2, 4].map((third) => Math.round(150 + 105 * Math.cos(hue + third * Math.PI / 3)));
}

// `colorOf` gives a pixel's red, green, blue and alpha.
function bitmap(kind, width, height, colorOf) {
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; ++pixel) image.data.set(colorOf(pixel), 4 * pixel);
  const canvas = html('canvas', {class: kind, width, height});
  canvas.getContext('2d').putImageData(image, 0, 0);
  return canvas;
}

function photo({width, height, pixels}) {
  const bytes = fromBase64(pixels);
  return bitmap('photo', width, height, (i) => [...bytes.subarray(3 * i, 3 * i + 3), 255]);
}

function boxOutline({area, label, caption}) {
  const [x, y] = area.map((value) => Math.max(value, 0));
  const box = html('div', {class: 'box'}, html('span', {}, caption));
  const sides = {left: x, top: y, width: area[0] + area[2] - x, height: area[1] + area[3] - y};
  for (const [side, value] of Object.entries(sides)) box.style[side] = `${100 * value}%`;
  box.style.color = `rgb(${classColor(label)})`;
  return box;
}

function answerPanel(sample, title, {boxes, mask, mask_width: maskWidth, lines}) {
  const picture = html('div', {class: 'picture'});
  if (sample.pixels) picture.append(photo(sample));
  if (mask) {
    // Class 0 is usually the background, and is left clear.
    const classes = fromBase64(mask);
    picture.append(bitmap('mask', maskWidth, classes.length / maskWidth,
                          (i) => [...classColor(classes[i]), classes[i] === 0 ? 0 : 150]));
  }
  picture.append(...boxes.map(boxOutline));
  return html('div', {}, html('b', {}, title), picture, ...lines.map((line) => html('div', {}, line)));
}

function showGeneratedImages() {
  const shown = report.generated.filter((image) => image.pixels);
  find('#generated-section').hidden = shown.length === 0;
  find('#generated').append(...shown.map(photo));
}

function showChangedSamples() {
  find('#changed-section').hidden = report.changed.length === 0;
  for (const sample of report.changed) {
    const figure = html('figure', {}, html(
        'figcaption', {}, html('b', {title: sample.name}, sample.name),
        html('span', {class: 'muted'}, `SQNR ${fixed(sample.sqnr_db, 1)} dB`)));
    const {mask, lines} = sample.reference;
    if (sample.pixels || mask || lines.length > 0) {
      figure.append(html('div', {class: 'answers'}, answerPanel(sample, 'Float', sample.reference),
                         answerPanel(sample, 'Quantized', sample.candidate)));
    }
    figure.classList.toggle('detailed', sample.reference.boxes.length > 0 || sample.width > 100);
    find('#changed').append(figure);
  }
}

// Histograms

function histogramChart({range, chosen, counts}) {
  const [width, height] = [260, 90];
  const x = (value) => width * (value - range.min) / (range.max - range.min);
  const [left, right] = [x(chosen.min), x(chosen.max)];
  const step = width / counts.length;
  const tallest = Math.log1p(Math.max(...counts, 1));
  const bars = {inside: '', outside: ''};
  counts.forEach((count, bin) => {
    // A bin that touches the range may hold values on its very edge, such as the zeros of a ReLU.
    const touches = (bin + 1) * step > left - 0.01 && bin * step < right + 0.01;
    const top = (height - 4) * Math.log1p(count) / tallest;
    bars[touches ? 'inside' : 'outside'] += `M${bin * step},${height}v${-top}h${step - 0.6}v${top}z`;
  });
  const edge = (at, value) => [
    svg('line', {class: 'edge', x1: at, x2: at, y1: 0, y2: height + 3}),
    svg('text', {x: at, y: height + 15, 'text-anchor': 'middle'}, brief(value)),
  ];
  return svg(
      'svg', {viewBox: `0 0 ${width} ${height + 18}`, role: 'img', 'aria-label': 'Histogram'},
      svg('rect', {class: 'band', x: left, width: right - left, height}),
      svg('line', {class: 'grid', x2: width, y1: height, y2: height}),
      svg('path', {class: 'inside', d: bars.inside}),
      svg('path', {class: 'outside', d: bars.outside}),
      ...edge(left, chosen.min), ...edge(right, chosen.max));
}

function layerFigure(layer) {
  const alone = layer.isolated_db === null ? '' : `${fixed(layer.isolated_db, 1)} dB alone, `;
  const caption = html(
      'figcaption', {}, html('b', {}, `${layer.index} ${layer.type}`),
      html('span', {title: layer.name}, layer.name),
      html('span', {class: 'muted'}, `${alone}${fixed(layer.accumulated_db, 1)} accumulated`));
  const histogram = layer.histogram;
  if (!histogram?.range || histogram.range.min === null || histogram.range.max === null) {
    caption.append(html('span', {class: 'muted'}, 'no range was chosen for this tensor'));
    return [caption];
  }
  caption.append(html('span', {class: 'muted'},
      `seen ${rangeText(histogram.observed)}, ${percent(layer.clipped_percent)} clipped`));
  return [caption, histogramChart(histogram)];
}

// The plot

let selected = null;
let plotX = null;

function drawPlot() {
  const plot = find('#plot');
  const {width, height} = plot.getBoundingClientRect();
  const frame = {left: 36, right: width - 14, top: 8, bottom: height - 22};
  const values = layers.flatMap((layer) => [layer.isolated_db, layer.accumulated_db])
                     .filter((value) => value !== null);
  const lowest = values.reduce((a, b) => Math.min(a, b), RUINED_DB);
  const floor = 10 * Math.floor(lowest / 10);
  // A model in int16 or float16 is above the usual ceiling throughout.
  const usual = values.filter((value) => value < PLOT_CEILING_DB).length > values.length / 2;
  const ceiling = usual ? PLOT_CEILING_DB : 100;
  const y = (db) => frame.bottom -
      (frame.bottom - frame.top) * (Math.min(db, ceiling) - floor) / (ceiling - floor);
  plotX = (index) => frame.left + (frame.right - frame.left) * (index + 0.5) / layers.length;

  plot.replaceChildren();
  for (let db = floor; db <= ceiling; db += 10) {
    plot.append(
        svg('line', {class: 'grid', x1: frame.left, x2: frame.right, y1: y(db), y2: y(db)}),
        svg('text', {x: frame.left - 6, y: y(db) + 4, 'text-anchor': 'end'},
            db === PLOT_CEILING_DB && usual ? `${db}+` : String(db)));
  }
  const decade = 10 ** Math.floor(Math.log10(Math.max(layers.length / 10, 1)));
  const tick = [1, 2, 5, 10].map((n) => n * decade).find((n) => layers.length / n <= 12);
  for (let index = 0; index < layers.length; index += tick) {
    plot.append(svg('text', {x: plotX(index), y: height - 6, 'text-anchor': 'middle'}, `${index}`));
  }
  const point = (layer, db) => `${plotX(layer.index).toFixed(1)},${y(db).toFixed(1)}`;
  const dots = layers.filter((layer) => layer.isolated_db !== null)
                   .map((layer) => `M${point(layer, layer.isolated_db)}h0`);
  const line = layers.map((layer) => point(layer, layer.accumulated_db));
  plot.append(
      svg('line', {class: 'cursor', y1: frame.top, y2: frame.bottom}),
      svg('path', {class: 'accumulated', d: `M${line.join('L')}`}),
      svg('path', {class: 'alone', d: dots.join(''), 'stroke-width': layers.length > 150 ? 3 : 7}));
  select(selected);
}

function layerAt(event) {
  const x = event.clientX - find('#plot').getBoundingClientRect().left;
  const index = Math.round((x - plotX(0)) / (plotX(1) - plotX(0)));
  return layers[Math.max(0, Math.min(layers.length - 1, index))];
}

function select(layer) {
  selected?.row.classList.remove('selected');
  selected = layer;
  layer.row.classList.add('selected');
  fill(find('#plot .cursor'), {x1: plotX(layer.index), x2: plotX(layer.index)}, []);
  find('#selected').replaceChildren(...layerFigure(layer));
}

// The table of layers

const COLUMNS = [
  {key: 'index', title: '#', cell: (value) => numberCell(String(value))},
  {key: 'type', title: 'Operator', text: true},
  {key: 'name', title: 'Output', text: true},
  {key: 'precision', title: 'Precision', text: true},
  {key: 'isolated_db', title: 'Alone, dB', cell: decibelCell},
  {key: 'accumulated_db', title: 'Accumulated, dB', cell: decibelCell},
  {key: 'clipped_percent', title: 'Clipped', cell: (value) => numberCell(percent(value))},
  {key: 'scale', title: 'Scale', cell: (value) => numberCell(brief(value))},
  {key: 'zero_point', title: 'Zero point', cell: (value) => numberCell(brief(value))},
];

// Layers without a value come last in either direction.
function sortedBy(key, direction) {
  const collator = new Intl.Collator('en', {numeric: true});
  return [...layers].sort(({[key]: a}, {[key]: b}) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === 'string' ? collator.compare(a, b) : a - b);
  });
}

function sortTable(column, header) {
  const ascending = header.getAttribute('aria-sort') !== 'ascending';
  for (const other of header.parentNode.children) other.removeAttribute('aria-sort');
  header.setAttribute('aria-sort', ascending ? 'ascending' : 'descending');
  const rows = document.createDocumentFragment();
  find('#layers tbody').replaceChildren();
  for (const layer of sortedBy(column.key, ascending ? 1 : -1)) rows.append(layer.row);
  find('#layers tbody').append(rows);
}

function filterTable() {
  const words = find('#filter').value.toLowerCase();
  for (const layer of layers) {
    layer.row.hidden = !`${layer.type} ${layer.name} ${layer.precision}`.toLowerCase().includes(words);
  }
  const shown = layers.filter((layer) => !layer.row.hidden).length;
  find('#layer-count').textContent = `${shown} of ${counted(layers.length, 'layer')}, measured on ` +
      counted(report.layer_samples, 'sample');
}

function buildTable() {
  for (const layer of layers) {
    layer.row = html('tr', {tabindex: 0}, ...COLUMNS.map(({key, text, cell}) =>
        text ? html('td', {class: key, title: layer[key]}, layer[key]) : cell(layer[key])));
    layer.row.addEventListener('focus', () => select(layer));
  }
  for (const column of COLUMNS) {
    const header = html('th', {class: column.text ? '' : 'number'},
                        html('button', {type: 'button'}, column.title));
    header.addEventListener('click', () => sortTable(column, header));
    find('#layers thead tr').append(header);
  }
  sortTable(COLUMNS[0], find('#layers th'));
  find('#filter').addEventListener('input', filterTable);
  filterTable();
}

function showLayers() {
  find('#layers-section').hidden = layers.length === 0;
  if (layers.length === 0) return;
  buildTable();
  const worst = report.worst.map((index) => layers[index]);
  for (const layer of worst) find('#histograms').append(html('figure', {}, ...layerFigure(layer)));
  selected = worst[0] ?? layers[0];
  drawPlot();
  window.addEventListener('resize', drawPlot);
  find('#plot').addEventListener('pointermove', (event) => select(layerAt(event)));
  find('#plot').addEventListener('click', (event) => {
    const {row} = layerAt(event);
    const box = row.closest('.scroll');
    box.scrollTop = row.offsetTop - box.clientHeight / 2;
  });
}

showVerdict();
showFigures();
showCandidates();
showOutputs();
showGeneratedImages();
showChangedSamples();
showOperators();
showDetails();
showLayers();
