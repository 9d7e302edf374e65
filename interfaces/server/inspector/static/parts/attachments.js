// Files that go with a message: a picture as part of it, and any other as a document that it names.

import { h, keyedList } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button } from "./controls.js";
import { acceptDrops, fileInput } from "./files.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const THUMBNAIL_PIXELS = 56;
const ATTACH = "Attach pictures or files";

/** By conversation. Files cannot be stored like a draft, so they last until the page is closed. */
const held = new Map();

addEventListener("beforeunload", (event) => {
  if ([...held.values()].flat().length) event.preventDefault();
});

const isPicture = ({ file }) => PICTURES.includes(file.type);

/** The files that wait beside the box. Pictures may be pasted anywhere in `zone`. */
export function tray(place, conversation, zone) {
  const list = h("ul.tray", { "aria-label": "Attachments" });
  const draw = keyedList(list, { key: (each) => each, draw: chip });
  const all = () => held.get(conversation) ?? [];
  const set = (attachments) => (held.set(conversation, attachments), draw(attachments));
  const add = (files) => set([...all(), ...[...files].map((file) => ({ file }))]);
  const remove = (gone) => set(all().filter((each) => !gone.includes(each)));

  function chip(attachment) {
    const { name } = attachment.file;
    const discard = button(icon("close"), () => remove([attachment]), "quiet", `Remove ${name}`);
    const face = isPicture(attachment) ? thumbnail(attachment.file) : icon("documents");
    return h("li", face, h("span.clipped", name), discard);
  }

  const chooser = fileInput(add, { multiple: true, hidden: true });
  const attach = button(icon("attach"), () => chooser.click(), "quiet.square", ATTACH);
  attach.title = ATTACH;

  zone.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // What is copied from a spreadsheet or a document comes with a picture of itself.
    if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
    event.preventDefault();
    add(files);
  });
  acceptDrops(place, zone, add);

  draw(all());
  return { list, controls: [attach, chooser], all, set, remove };
}

/** On a canvas, since the page's policy lets an image come only from the server. */
function thumbnail(file) {
  const side = THUMBNAIL_PIXELS;
  const canvas = h("canvas", { width: side, height: side, "aria-hidden": "true" });
  const paint = (bitmap) => {
    const square = Math.min(bitmap.width, bitmap.height);
    const corner = [(bitmap.width - square) / 2, (bitmap.height - square) / 2];
    canvas.getContext("2d").drawImage(bitmap, ...corner, square, square, 0, 0, side, side);
  };
  createImageBitmap(file).then(paint, () => canvas.replaceWith(icon("problem")));
  return canvas;
}

const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });

/** Stores the documents, and resolves to the message's text and images. */
export async function withAttachments(api, text, attachments, onProgress) {
  const documents = attachments.filter((each) => !isPicture(each));
  for (const attachment of documents)
    attachment.line ??= await store(api, attachment.file, onProgress);
  return {
    text: [text, ...documents.map(({ line }) => line)].filter(Boolean).join("\n"),
    images: await Promise.all(attachments.filter(isPicture).map(({ file }) => base64(file))),
  };
}

async function store(api, file, onProgress) {
  const query = { name: file.name, replace: false };
  const { document, unread } = await api.upload("/documents", file, {
    query,
    onProgress: (share) => onProgress(file, share),
  });
  const lacking = unread.length ? `. Not all of it was read: ${unread[0].reason}` : "";
  return `[Attached: ${document.name}, stored as ${document.ref}${lacking}]`;
}
