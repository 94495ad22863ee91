const functions = [...document.querySelectorAll("article")];
const menu = document.querySelector("select");
for (const article of functions) menu.add(new Option(article.dataset.name, article.id));

function showChosenFunction() {
  const chosen = functions.find(article => `#${article.id}` === location.hash) ?? functions[0];
  for (const article of functions) article.hidden = article !== chosen;
  menu.value = chosen.id;
}
menu.addEventListener("change", () => (location.hash = menu.value));
addEventListener("hashchange", showChosenFunction);
showChosenFunction();

addEventListener("click", event => {
  const access = event.target.closest("[data-clobber]");
  if (!access) return;
  for (const line of document.querySelectorAll("article .chosen, article .clobber")) {
    line.classList.remove("chosen", "clobber");
  }
  const clobber = access.parentElement.querySelector(`[data-defines="${access.dataset.clobber}"]`);
  access.classList.add("chosen");
  clobber?.classList.add("clobber");
  clobber?.scrollIntoView({ block: "nearest" });
});
