// Plays a video's best moment: from the file itself, or else from a clip that the server makes. The keyframe is the last resort.
const LEAD_IN = 5; // seconds before the keyframe, in a copy
const EARLY = 0.08; // seconds by which it stops before the next scene

function player(card) {
  const [thumbnail, why] = [webp(card.thumbnail), h("p", { class: "why quiet" })];
  const frame = h("div", {}, why);

  // `zero` is the time in the original at which this one begins.
  function play(src, zero, onFailure) {
    const video = Object.assign(h("video", { src, poster: thumbnail, controls: "", playsinline: "" }), { muted: true });
    let isWithin = true; // once it has stopped at the keyframe, it plays on as asked
    const stop = () => {
      if (!isWithin) return;
      isWithin = false;
      video.pause();
      video.currentTime = card.time - zero + 0.01;
    };
    const watch = () => {
      if (card.end > card.start && video.currentTime + zero >= card.end - EARLY) stop();
      else if (isWithin && video.isConnected) requestAnimationFrame(watch);
    };
    const fail = () => {
      video.onerror = video.onloadedmetadata = null;
      video.removeAttribute("src");
      if (video.isConnected) onFailure(video);
    };
    Object.assign(video, { onerror: fail, onended: stop, onplay: watch });
    video.onloadedmetadata = () => {
      if (!video.videoWidth) return fail(); // it knows only the sound's codec
      video.currentTime = Math.max(0, card.start - zero);
      video.play().catch(() => {}); // where the browser wants a tap first, the controls take it
    };
    return video;
  }

  async function playCopy(failed) {
    const [start, keyframe] = [Math.max(card.start, card.time - LEAD_IN), pictureButton(thumbnail, () => enlarge(thumbnail, null, card.title ?? card.id))];
    const refuse = (reason) => (why.textContent = `This is its keyframe. The video cannot be played: ${reason}.`);
    failed.replaceWith(keyframe);
    why.textContent = "This is its keyframe. The browser cannot play the file from there, so a copy is being made…";
    try {
      const copy = await (await fetched("clip", { id: card.id, start, end: card.end })).blob();
      if (!keyframe.isConnected) return;
      keyframe.replaceWith(play(URL.createObjectURL(copy), start, (video) => {
        video.replaceWith(keyframe);
        refuse("this browser plays neither its format nor WebM");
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
