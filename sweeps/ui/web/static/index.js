// Keeps the list of sweeps up to date.

setInterval(async () => {
  const html = await fetch(location.pathname).then((answer) => answer.text(), () => "");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("sweeps");
  const shown = document.getElementById("sweeps");
  shown.style.opacity = fresh ? "" : 0.4;
  if (fresh && fresh.innerHTML !== shown.innerHTML) shown.replaceWith(fresh);
}, 3000);
