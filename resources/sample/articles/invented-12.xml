<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-12</article-id>
      <title-group>
        <article-title>Rituximab for vasculitis with glomerulonephritis</article-title>
      </title-group>
      <abstract>
        <p>We compared rituximab with cyclophosphamide in patients with vasculitis and glomerulonephritis. Remission was equally frequent, while neutropenia and cystitis were less common with rituximab.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>In systemic vasculitis, autoantibodies activate leukocytes that attack small vessels [<xref ref-type="bibr" rid="ref1">1</xref>]. The inflammation causes dermatitis, arthralgia, sinusitis and peripheral neuropathy. Glomerulonephritis is the most serious feature and appears as hematuria, proteinuria and hypertension. Without immunosuppression, necrosis and fibrosis soon destroy the kidney [<xref ref-type="bibr" rid="ref2">2</xref>]. Rituximab removes the lymphocytes from which the antibodies arise.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We randomized 118 adults with glomerulonephritis on biopsy to intravenous rituximab or cyclophosphamide. Both groups received corticosteroids and prophylaxis against pneumonia. Patients with hepatitis, endocarditis or lymphoma were excluded. Creatinine, hemoglobin and immunoglobulin were measured monthly. Bronchoscopy was performed for hemoptysis, and electromyography for paresthesia or neuralgia. A nephrologist who did not know the treatment assessed remission at six months. Urine was examined for hematuria and proteinuria at every visit. The corticosteroid was withdrawn slowly over five months.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Remission was reached by 43 patients given rituximab and by 41 given cyclophosphamide. Hematuria and edema resolved first, whereas neuropathy improved slowly. Seven patients needed hemodialysis, all of whom had extensive fibrosis on histology. Neutropenia, thrombocytopenia and cystitis were more common with cyclophosphamide. Rituximab caused transient hypotension and myalgia during the first infusion. Pneumonia or pyelonephritis occurred in nine patients of each group. Hyperglycemia and osteoporosis were attributed to the corticosteroids.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Rituximab controlled vasculitis as well as the older treatment and was less cytotoxic. Infection remained a problem, probably because the dose of corticosteroid was the same [<xref ref-type="bibr" rid="ref3">3</xref>]. The amount of fibrosis at biopsy predicted chronic nephropathy better than the creatinine did. Our follow-up was too short to count relapses or late carcinoma of the bladder. Venous thrombosis was seen in five patients and deserves further study. Earlier diagnosis may matter more than the choice of drug.</p>
    </sec>
  </body>
  <back>
    <ref-list>
      <ref id="ref1"><mixed-citation>Invented reference 1.</mixed-citation></ref>
      <ref id="ref2"><mixed-citation>Invented reference 2.</mixed-citation></ref>
      <ref id="ref3"><mixed-citation>Invented reference 3.</mixed-citation></ref>
    </ref-list>
  </back>
</article>
