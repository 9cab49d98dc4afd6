# Copy this to .github/workflows/, and change the paths and the gates. Set the repository variables
# TFLQ_URL and TFLQ_SHA256 to where you keep the static quantize_model, and to its checksum.
name: Quantize
on: [push, pull_request]
permissions:
  contents: read

jobs:
  quantize:
    runs-on: ubuntu-latest
    env:
      TFLQ_URL: ${{ vars.TFLQ_URL }}
      TFLQ_SHA256: ${{ vars.TFLQ_SHA256 }}
    defaults:
      run:
        # Naming the shell turns on pipefail, without which tee would hide a failed gate.
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - name: Get quantize_model
        run: |
          curl --fail --silent --show-error --location --output quantize_model "$TFLQ_URL"
          echo "$TFLQ_SHA256  quantize_model" | sha256sum --check
          chmod +x quantize_model
      - name: Quantize and check
        run: |
          mkdir -p out
          ./quantize_model examples/fashion/model.tflite -o out/model_int8.tflite \
            --calib examples/fashion/calib \
            --eval examples/fashion/eval.npz --labels examples/fashion/labels.txt \
            --max-drop 1.5 --min-sqnr 20 --junit out/gates.xml --report out/report.html |
            sed 's/^/    /' | tee --append "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: quantized-model
          path: out/
