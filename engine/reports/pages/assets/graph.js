// The task graph: a column for each step of depth, and a line for each need.

const SVG = "http://www.w3.org/2000/svg";
const MOST_CELLS = 600;
const MOST_PASSAGES = 2000;

function graphView(page) {
  const columns = arranged(page.model.graph);
  for (const stop of columns.flat())
    stop.box = stop.node ? nodeView(page, stop.node) : h("span.passage");
  const edges = h(".edges");
  const drawEdges = (canvas) => {
    const downward = getComputedStyle(canvas).flexDirection === "column";
    const svg = document.createElementNS(SVG, "svg");
    svg.append(...columns.flat().flatMap((to) => to.after.map((from) => edge(from, to, downward))));
    edges.node.replaceChildren(svg);
  };
  // The lines can be drawn only once the boxes have their places.
  const drawn = (canvas) => {
    canvas.observer?.disconnect();
    canvas.observer = new ResizeObserver(() => drawEdges(canvas));
    canvas.observer.observe(canvas);
  };
  return h(
    columns.length > 1 ? ".graph" : ".graph.flat",
    { drawn },
    edges,
    columns.map((stops) =>
      h(
        ".column",
        stops.map((stop) => stop.box),
      ),
    ),
  );
}

/** Columns of stops. A long line gets a stop in each column, so it never passes behind a task. */
function arranged(graph) {
  const columns = [];
  const add = (column, stop) => {
    (columns[column] ??= []).push(stop);
    return stop;
  };
  const routes = graph.map((node) => [add(node.column, { node, after: [] })]);
  let passages = 0;
  graph.forEach((node, index) => {
    for (const need of node.needs) {
      const [route, first] = [routes[need], graph[need].column];
      while (first + route.length < node.column && passages++ < MOST_PASSAGES) {
        route.push(add(first + route.length, { after: [route.at(-1)] }));
      }
      routes[index][0].after.push(route[node.column - first - 1] ?? route.at(-1));
    }
  });
  // Each stop goes near those that it follows, so that few lines cross.
  const pull = ({ after }) =>
    after.reduce((sum, stop) => sum + stop.place, 0) / (after.length || 1);
  for (const stops of columns) {
    stops
      .sort((a, b) => pull(a) - pull(b))
      .forEach((stop, index) => (stop.place = index / stops.length));
  }
  return columns;
}

function nodeView(page, node) {
  const tasks = node.tasks.map((id) => page.tasks.get(id));
  const choose = (task) => ({
    onclick: () => page.go({ task: task.id }),
    title: `${task.id}: ${task.status}`,
  });
  if (node.name === tasks[0].id) {
    return h(
      `button.node.line.${tone(tasks[0].status)}`,
      choose(tasks[0]),
      sign(tasks[0].status),
      h("b.clip", node.name),
    );
  }
  const tally = tallyOf(tasks);
  const shown = tasks.length > MOST_CELLS ? tasks.toSorted(byGravity).slice(0, MOST_CELLS) : tasks;
  return h(
    `.node.crowd.${tone(tally[0][0])}`,
    { style: { width: `${Math.max(190, Math.min(520, Math.sqrt(shown.length) * 24))}px` } },
    h(".line", node.name && h("b.clip", node.name), h("span.quiet", counted(tasks.length, "task"))),
    h(
      ".cells",
      shown.map((task) =>
        h(`span.cell.${tone(task.status)}`, choose(task), task.status === "failed" && "✕"),
      ),
    ),
    h("p.quiet", tally.map(([status, n]) => `${number(n)} ${status}`).join(", ")),
  );
}

/** Worked out from left to right, and mirrored when the graph runs downward. */
function edge(from, to, downward) {
  const extent = ({ offsetLeft: x, offsetTop: y, offsetWidth: w, offsetHeight: h }) =>
    downward
      ? { near: y, far: y + h, middle: x + w / 2 }
      : { near: x, far: x + w, middle: y + h / 2 };
  const columnOf = (stop) => extent(stop.box.node.parentNode);
  const [start, end] = [extent(from.box.node), extent(to.box.node)];
  const [a, b, y1, y2] = [start.far, end.near, start.middle, end.middle];
  const [leave, arrive] = [columnOf(from).far, columnOf(to).near];
  const half = (leave + arrive) / 2 - 3;
  const path = document.createElementNS(SVG, "path");
  const ending = to.node ? `H${b - 1} m-5,-4 l5,4 l-5,4` : `H${end.far}`;
  path.setAttribute(
    "d",
    `M${a},${y1} H${leave} C${half},${y1} ${half},${y2} ${arrive - 7},${y2} ${ending}`,
  );
  if (downward) path.setAttribute("transform", "matrix(0 1 1 0 0 0)");
  return path;
}
