// Conversations, kept in the browser. Each has a key of its own, so that two tabs do not overwrite each other's.

const prefix = "tandem-chat-1:"; // with the version of the format

export const newChat = () => ({ id: `${Date.now()}-${Math.random().toString(36).slice(2)}`, system: "", messages: [] });

export function savedChats() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  return keys.map((key) => JSON.parse(localStorage.getItem(key))).sort((a, b) => b.time - a.time);
}

// Returns false if the browser's storage is full.
export function saveChat(chat) {
  try {
    localStorage.setItem(prefix + chat.id, JSON.stringify({ ...chat, time: Date.now() }));
    return true;
  } catch {
    return false;
  }
}

export const deleteChat = (chat) => localStorage.removeItem(prefix + chat.id);
