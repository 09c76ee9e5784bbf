/** The examples delete their keys, so they use no server unless they are given one. */
export function serverUrl() {
  const url = process.env.REDIS_URL;
  if (!url) throw new Error("Set REDIS_URL to a scratch server, such as redis://127.0.0.1:6379");
  return url;
}
