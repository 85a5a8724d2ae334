// The live page's controls. Each is built once, so that a redraw never loses what was typed.

class Controls {
  constructor(page, task) {
    this.text = h("input.grow", { type: "text", "aria-label": `Message for ${task}` });
    this.notice = h("p.notice", { role: "status" });
    const button = (kind, label, style = "") =>
      h(`button${style}`, { onclick: () => this.send(page, kind, task) }, label);
    this.say = button("say", "Say");
    this.decide = h(
      "span.line",
      button("reject", "Reject", ".danger"),
      button("approve", "Approve", ".primary"),
    );
    this.text.addEventListener("keydown", ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing && !this.say.hidden) this.say.click();
    });
    this.form = h(".line", this.text, this.say, this.decide);
    this.node = h(".controls", this.form, this.notice);
  }

  update({ held, open }) {
    this.form.hidden = !open;
    this.say.hidden = held;
    this.decide.hidden = !held;
    this.text.placeholder = held ? "Your reason, if you reject it" : "Tell the worker something";
    return this.node;
  }

  async send(page, kind, task) {
    const text = kind === "approve" ? "" : this.text.value.trim();
    if (kind === "say" && !text) return this.text.focus();
    try {
      const { live } = await page.steer({ kind, task, text });
      this.text.value = "";
      fill(this.notice, live ? "Sent." : "Saved. It takes effect when the run is resumed.");
    } catch (error) {
      fill(this.notice, h("span.count.bad", error.message));
    }
  }
}

function controlsFor(page, task, { held, open }) {
  if (!page.served) return null;
  if (!page.controls.has(task)) page.controls.set(task, new Controls(page, task));
  const decided = page.model.unread.some(([kind, name]) => name === task && kind !== "say");
  return page.controls.get(task).update({ held, open: open && !decided });
}

function cancelButton(page) {
  const onclick = async () => {
    if (!confirm("Stop this run? It can be resumed.")) return;
    await page.steer({ kind: "cancel" }).catch((error) => alert(error.message));
  };
  return h("button.danger", { onclick }, "Cancel run");
}

/** A word as a shell would need it typed. */
const quoted = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const command = (...words) => h("code.command", ["engine", ...words.map(quoted)].join(" "));
