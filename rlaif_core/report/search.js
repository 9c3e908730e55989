const PAGE = 10;
const [form, count, more] = ["search", "count", "more"].map((id) => document.getElementById(id));
const rows = [...document.querySelectorAll("article")].map((element) => ({
  element,
  text: [...element.querySelectorAll(".text")].map((part) => part.textContent).join("\n").toLowerCase(),
}));

function show(limit) {
  const words = form.words.value.toLowerCase(), result = form.result.value;
  let found = 0;
  for (const { element, text } of rows) {
    const matches = text.includes(words) && (!result || element.dataset.result === result);
    element.hidden = !matches || ++found > limit;
  }
  count.textContent = `${found} of ${rows.length} prompts`;
  more.hidden = found <= limit;
}

form.oninput = () => show(PAGE);
form.onsubmit = (event) => event.preventDefault();
more.onclick = () => show(Infinity);
form.hidden = false;
show(PAGE);
