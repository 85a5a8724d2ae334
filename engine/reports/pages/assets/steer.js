// The live page's controls.

/** What is typed for one task or the plan, and what became of the last message. */
class Draft {
  text = "";
  isSending = false;
  notice = null;

  async send(page, kind, task) {
    const text = kind === "approve" ? "" : this.text.trim();
    if (this.isSending || (kind === "say" && !text)) return;
    this.isSending = true;
    try {
      const answer = await page.steer({ kind, task, text });
      this.text = "";
      this.notice = { text: answer.text, moment: momentOf(page, task) };
    } catch (error) {
      this.notice = { text: error.message, moment: momentOf(page, task), isError: true };
    }
    this.isSending = false;
    redraw();
  }
}

/** It changes when a task or the run moves on, and a notice is then out of date. */
function momentOf(page, id) {
  const task = page.tasks.get(id);
  return JSON.stringify([page.model.status, task?.status, task?.rounds.length]);
}

function controlsView(page, { id, held, takesMessages, question }) {
  if (!page.served) return null;
  if (!page.drafts.has(id)) page.drafts.set(id, new Draft());
  const draft = page.drafts.get(id);
  if (draft.notice?.moment !== momentOf(page, id)) draft.notice = null;
  const button = (kind, label, style = "") =>
    h(`button${style}`, { onclick: () => draft.send(page, kind, id) }, label);
  const toSay = question ? "Your answer" : "Tell the worker something";
  const box = h("input.grow", {
    type: "text",
    "aria-label": `Message for ${id}`,
    placeholder: held ? "Your reason, if you reject it" : toSay,
    value: draft.text,
    oninput: ({ target }) => {
      draft.text = target.value;
      redraw();
    },
    onkeydown: ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing && !held) draft.send(page, "say", id);
    },
  });
  const buttons = held
    ? [null, button("reject", "Reject", ".danger"), button("approve", "Approve", ".primary")]
    : [button("say", question ? "Answer" : "Say", question ? ".primary" : "")];
  return h(
    ".controls",
    { key: id },
    (held || takesMessages) && h(".line", box, buttons),
    h(
      draft.notice?.isError ? "p.notice.danger" : "p.notice",
      { role: "status" },
      draft.notice?.text,
    ),
  );
}

function cancelButton(page) {
  const onclick = async () => {
    if (!confirm("Stop this run? It can be resumed.")) return;
    await page.steer({ kind: "cancel" }).catch((error) => alert(error.message));
  };
  return h("button.danger", { onclick }, "Cancel run");
}
