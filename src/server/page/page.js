// The chat: its turns, the box for a message, and the list of conversations.
import { streamAnswer } from "./answer.js";
import { deleteChat, newChat, saveChat, savedChats } from "./chats.js";
import { $, button, element } from "./common.js";
import "./engine.js";
import { showMarkdown } from "./markdown.js";

let chat;
let answering = null; // the AbortController of the answer in progress

// Follows the end of the chat, unless the reader has scrolled away from it.
function keepingScroll(change) {
  const scroller = $("scroller");
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

function setAnswering(controller) {
  answering = controller;
  $("send").hidden = Boolean(controller);
  $("stop").hidden = !controller;
}

function save(changed) {
  if (changed.deleted || changed.messages.length === 0) return;
  $("full").hidden = saveChat(changed);
  if (changed === chat) sessionStorage.setItem("chat", chat.id);
}

function drawAnswer(view, reply) {
  const part = (selector) => view.querySelector(selector);
  if (reply.content && !part(".content").hasChildNodes() && reply.reasoning_content.length > 400) part("details").open = false;
  part("details").hidden = !reply.reasoning_content;
  part(".reasoning").textContent = reply.reasoning_content;
  showMarkdown(part(".content"), reply.content);
  part(".facts").textContent = reply.facts ?? "";
  Object.assign(part(".problem"), { hidden: !reply.problem, textContent: reply.problem ?? "" });
}

// Drops the message at `index` and all after it, and answers again.
function resumeAt(index, ...messages) {
  if (answering) return;
  chat.messages.splice(index, Infinity, ...messages);
  drawTurns();
  answer();
}

function answerView(reply, index) {
  const view = $("answer").content.firstElementChild.cloneNode(true);
  view.querySelector(".again").onclick = () => resumeAt(index);
  drawAnswer(view, reply);
  return view;
}

function editorView(message, index) {
  const form = $("editor").content.firstElementChild.cloneNode(true);
  const box = Object.assign(form.querySelector("textarea"), { value: message.content });
  form.querySelector(".cancel").onclick = () => form.replaceWith(questionView(message, index));
  form.onsubmit = (event) => {
    event.preventDefault();
    if (box.value.trim()) resumeAt(index, { role: "user", content: box.value });
  };
  queueMicrotask(() => box.focus());
  return form;
}

function questionView(message, index) {
  const view = element("div", "", "question");
  view.append(button("Edit", () => view.replaceWith(editorView(message, index))), element("div", message.content, "user"));
  return view;
}

function drawTurns() {
  $("welcome").hidden = chat.messages.length > 0;
  $("turns").replaceChildren(...chat.messages.map((turn, i) => (turn.role === "user" ? questionView : answerView)(turn, i)));
  $("scroller").scrollTop = $("scroller").scrollHeight;
}

function requestOf({ system, messages }) {
  const turns = [{ role: "system", content: system }, ...messages].filter((turn) => turn.content);
  const request = { messages: turns.map(({ role, content, reasoning_content }) => ({ role, content, reasoning_content })) };
  if ($("effort").value) request.reasoning_effort = $("effort").value;
  if ($("temperature").value) request.temperature = Number($("temperature").value);
  return request;
}

async function answer() {
  const answered = chat; // another may be opened meanwhile
  const request = requestOf(chat);
  const reply = { role: "assistant", content: "", reasoning_content: "" };
  const view = answerView(reply, chat.messages.push(reply) - 1);
  save(answered);
  view.classList.add("busy");
  $("turns").append(view);
  $("scroller").scrollTop = $("scroller").scrollHeight;
  let frame = 0;
  const draw = () => {
    frame = 0;
    keepingScroll(() => drawAnswer(view, reply));
  };
  setAnswering(new AbortController());
  await streamAnswer(request, reply, answering.signal, () => (frame ||= requestAnimationFrame(draw)));
  cancelAnimationFrame(frame);
  draw();
  keepingScroll(() => view.classList.remove("busy"));
  save(answered);
  setAnswering(null);
}

const ask = (content) => resumeAt(chat.messages.length, { role: "user", content });

function openChat(opened) {
  answering?.abort();
  chat = opened;
  sessionStorage.setItem("chat", chat.id);
  $("system").value = chat.system;
  $("chats").close();
  drawTurns();
}

function drawChats() {
  const rows = savedChats().map((saved) => {
    const row = element("li", "", saved.id === chat.id ? "current" : "");
    const remove = () => {
      deleteChat(saved);
      if (saved.id === chat.id) {
        chat.deleted = true;
        openChat(newChat());
      }
      drawChats();
    };
    const title = saved.messages[0].content.slice(0, 120);
    row.append(button(title, () => openChat(saved.id === chat.id ? chat : saved), "title"), button("Delete", remove));
    return row;
  });
  $("chat-list").replaceChildren(...rows);
  $("no-chats").hidden = rows.length > 0;
}

function fitMessageBox() {
  $("message").style.height = "auto";
  $("message").style.height = `${$("message").scrollHeight}px`;
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  if (answering || !$("message").value.trim()) return;
  ask($("message").value);
  $("message").value = "";
  fitMessageBox();
};
$("message").oninput = fitMessageBox;
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("stop").onclick = () => answering?.abort();
$("new").onclick = () => {
  openChat({ ...newChat(), system: chat.system });
  $("message").focus();
};
$("system").oninput = () => {
  chat.system = $("system").value;
  save(chat);
};
$("show-chats").onclick = () => {
  drawChats();
  $("chats").showModal();
};
for (const example of $("examples").children) example.onclick = () => ask(example.textContent);
addEventListener("pagehide", () => answering && save(chat));
openChat(savedChats().find((saved) => saved.id === sessionStorage.getItem("chat")) ?? newChat());
