// A worker's timer keeps its pace in a background tab, where the page's own may run once a minute.
setInterval(() => postMessage(null), 250);
