// Plays a video's best moment: from the file itself, or else from a clip that the server makes. The keyframe is the last resort.
const LEAD_IN = 5; // seconds before the keyframe, in a copy
const EARLY = 0.08; // seconds by which it stops before the next scene
const SHORTEST = 1; // seconds that it plays, however short the moment

function player(card) {
  const [thumbnail, why] = [pictureUrl(card.thumbnail), h("p", { class: "why quiet" })];
  const frame = h("div", { class: "media" }, why);

  // `zero` is the time in the original at which this one begins.
  function play(src, zero, onFailure) {
    const video = Object.assign(h("video", { src, poster: thumbnail, controls: "", playsinline: "" }), { muted: true });
    const [start, end] = [Math.max(0, card.start - zero), Math.max(card.end - EARLY, card.start + SHORTEST) - zero];
    let isWithin = true; // once it has stopped at the keyframe, or the person has moved it, it plays on as asked
    const stop = () => {
      if (!isWithin) return;
      isWithin = false;
      video.pause();
      video.currentTime = card.time - zero + 0.01;
    };
    const watch = () => {
      if (card.end > card.start && !video.seeking && video.currentTime >= end) stop();
      else if (isWithin && video.isConnected) requestAnimationFrame(watch);
    };
    video.onseeking = () => void (isWithin &&= Math.abs(video.currentTime - start) < 0.1);
    // A click leaves the keys with the page. Only Tab gives them to the player.
    video.onfocus = () => void (video.matches(":focus-visible") || setTimeout(() => video.blur()));
    const fail = () => {
      video.onerror = video.onloadedmetadata = null;
      video.removeAttribute("src");
      if (video.isConnected) onFailure(video);
    };
    Object.assign(video, { onerror: fail, onended: stop, onplay: watch });
    video.onloadedmetadata = () => {
      if (!video.videoWidth) return fail(); // it knows only the sound's codec
      video.currentTime = start;
      video.play().catch(() => {}); // where the browser wants a tap first, the controls take it
    };
    return video;
  }

  async function playCopy(failed) {
    const [start, keyframe] = [Math.max(card.start, card.time - LEAD_IN), pictureButton(thumbnail, () => enlarge([{ ...card, thumbnail, details: span(card) }]))];
    const refuse = (reason) => (why.textContent = `This is its keyframe. The video cannot be played: ${reason}`);
    failed.replaceWith(keyframe);
    why.textContent = "This is its keyframe. The browser cannot play the file from there, so a copy is being made…";
    try {
      const copy = await (await fetched("clip", { id: card.id, start, end: Math.max(card.end, start + SHORTEST) })).blob();
      if (!keyframe.isConnected) return;
      keyframe.replaceWith(play(URL.createObjectURL(copy), start, (video) => {
        video.replaceWith(keyframe);
        refuse("this browser plays neither its format nor WebM.");
      }));
      why.textContent = "A silent copy of this moment. The browser cannot play the file itself from there.";
    } catch (error) {
      refuse(error.message);
    }
  }

  frame.prepend(play(address("video", { id: card.id }), 0, playCopy));
  return frame;
}

// A video that is no longer shown would otherwise hold one of the browser's few connections.
function stopPlayers() {
  for (const video of document.querySelectorAll("video")) {
    URL.revokeObjectURL(video.src);
    video.onerror = video.onloadedmetadata = null;
    video.removeAttribute("src");
    video.load();
  }
}

const pictureButton = (picture, onclick) =>
  h("button", { class: "picture", tabindex: -1, "aria-label": "Enlarge", onclick }, picture instanceof Node ? picture : h("img", { src: picture, alt: "" }));
