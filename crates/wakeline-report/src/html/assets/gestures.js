// What the pointer and the keys do to the view.

function shareAcross(event) {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  return clamp((event.clientX - left) / width, 0, 1);
}

function timeAt(event) {
  return view.from + shareAcross(event) * view.length;
}

/** `begin` gives what to do at each move and at the end. */
function onDrag(node, begin) {
  let drag = null;
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    node.setPointerCapture(event.pointerId);
    drag = begin(event);
    hideTip();
  });
  node.addEventListener("pointermove", (event) => drag?.move(event));
  node.addEventListener("lostpointercapture", () => {
    drag?.end?.();
    drag = null;
  });
}

function panByDrag(node) {
  onDrag(node, (first) => {
    let last = first.clientX;
    const move = ({ clientX }) => {
      view.pan((last - clientX) / node.clientWidth);
      last = clientX;
    };
    return { move };
  });
}

/** `mark` hears of the times chosen so far, and of null at the end. */
function zoomByDrag(node, mark) {
  onDrag(node, (first) => {
    const times = [timeAt(first), timeAt(first)];
    const move = (event) => {
      times[1] = timeAt(event);
      mark(times);
    };
    const end = () => {
      mark(null);
      if (Math.abs(times[1] - times[0]) > view.length / 300)
        view.show(Math.min(...times), Math.max(...times));
    };
    return { move, end };
  });
}

/** The plain wheel is left to scroll the page. A pinch comes as the wheel with Ctrl. */
function steerByWheel(node) {
  const steer = (event) => {
    const pixels = event.deltaMode ? 30 : 1;
    const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
    if (event.ctrlKey || event.metaKey) view.zoom(Math.exp(-clamp(down, -40, 40) / 100), shareAcross(event));
    else if (event.shiftKey || Math.abs(across) > Math.abs(down))
      view.pan((across || down) / node.clientWidth);
    else return;
    event.preventDefault();
  };
  node.addEventListener("wheel", steer, { passive: false });
}

/** `actions` has the keys for each, with spaces between them. */
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const keys = Object.keys(actions).find((keys) => keys.split(" ").includes(event.key));
    if (!keys || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[keys]();
  });
}

function onHover(node, describe) {
  node.addEventListener("pointermove", (event) =>
    showTip(event.clientX, event.clientY, !event.buttons && describe(event)),
  );
  node.addEventListener("pointerleave", hideTip);
}
