// The task graph: a column for each step of depth, and a line for each need.

const SVG = "http://www.w3.org/2000/svg";
const MOST_CELLS = 600;

function graphView(page) {
  const { graph } = page.model;
  const cards = graph.map((node) => nodeView(page, node));
  const columns = [...groupBy(graph.keys(), (index) => graph[index].column)].sort(([a], [b]) => a - b);
  const edges = document.createElementNS(SVG, "svg");
  const canvas = h(columns.length > 1 ? ".graph" : ".graph.flat", edges,
    columns.map(([, own]) => h(".column", own.map((index) => cards[index]))));
  const drawEdges = () =>
    fill(edges, graph.map((node, to) => node.needs.map((from) => edge(cards[from], cards[to]))));
  new ResizeObserver(drawEdges).observe(canvas);
  return canvas;
}

function nodeView(page, node) {
  const tasks = node.tasks.map((id) => page.tasks.get(id));
  const choose = (task) => ({ onclick: () => page.choose(task.id, true), title: `${task.id}: ${task.status}` });
  if (node.name === tasks[0].id) {
    return h(`button.node.line.${tone(tasks[0].status)}`, choose(tasks[0]),
      sign(tasks[0].status), h("b.clip", node.name));
  }
  const tally = tallyOf(tasks);
  const shown = tasks.length > MOST_CELLS ? tasks.toSorted(byGravity).slice(0, MOST_CELLS) : tasks;
  return h(
    `.node.crowd.${tone(tally[0][0])}`,
    { style: { width: `${Math.max(190, Math.min(520, Math.sqrt(shown.length) * 24))}px` } },
    h(".line", node.name && h("b.clip", node.name), h("span.quiet", counted(tasks.length, "task"))),
    h(".cells", shown.map((task) =>
      h(`span.cell.${tone(task.status)}`, choose(task), task.status === "failed" && "✕"))),
    h("p.quiet", tally.map(([status, n]) => `${number(n)} ${status}`).join(", ")),
  );
}

const byGravity = (a, b) => gravity(a.status) - gravity(b.status);

function edge(from, to) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, y2] = [to.offsetLeft - 2, to.offsetTop + to.offsetHeight / 2];
  const path = document.createElementNS(SVG, "path");
  const bend = Math.max(x1, x2 - 54);
  const curve = `H${bend} C${bend + 26},${y1} ${x2 - 30},${y2} ${x2 - 4},${y2} H${x2}`;
  path.setAttribute("d", `M${x1},${y1} ${curve} m-5,-4 l5,4 l-5,4`);
  return path;
}
