// The server cuts an oversized upload off, which a browser reports only as a broken connection.
const input = document.querySelector("input[type=file]");
input.addEventListener("change", () => {
  const limit = Number(input.dataset.maxBytes);
  const isOver = input.files[0]?.size > limit;
  input.setCustomValidity(isOver ? `This is past the limit of ${limit / 2 ** 20} MiB.` : "");
  input.reportValidity();
});
