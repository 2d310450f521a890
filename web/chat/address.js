// The open conversation lives in the URL's hash, so that reload and Back both work.
export const addressOf = (conversation) =>
  conversation === null ? location.pathname : `#conversation=${encodeURIComponent(conversation)}`;

export const conversationInAddress = () => new URLSearchParams(location.hash.slice(1)).get("conversation") || null;
