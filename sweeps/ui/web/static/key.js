"use strict";
// The key to the buttons arrives in the address. It leaves the address bar at once, so that a copied link lacks it.

function takeKey() {
  const key = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (!key) return;
  localStorage.setItem("sweep-token", key);
  history.replaceState(null, "", location.pathname);
}

takeKey();
addEventListener("hashchange", takeKey);
